"""Every setting with its type, range and default. docs/configuration.md explains them."""

import contextlib
import math
import os
import re
from typing import Annotated, Any, Literal, TypeVar

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PlainSerializer,
    ValidationError,
    ValidatorFunctionWrapHandler,
    WrapValidator,
)

from ddpg.common.activations import ACTIVATIONS
from ddpg.common.columns import column_name
from ddpg.config.problems import settings_error

AUTO = "auto"
SAMPLER = "sampler"
PID = "pid"  # in place of a controller's module:name
TAKE_OBJECTS = (
    "agent.update",
    "model.actor",
    "model.critic",
    "env.wrappers",
    "data.input",
    "data.output",
    "training.teacher",
    "control.reward",
)
BY_NAME = (  # the settings whose keys are a plant's names, in which a dot is just a character
    *("control.track", "control.limits", "control.tolerance", "control.max_change"),
    *("env.disturbances", "env.randomize"),
)
LIMITS = ("steps", "episodes", "minutes")
SHORT_EPISODES = 10  # after each whole one, with `training.short_episode_steps`
SCHEDULE = ("training.hold_steps", "agent.lr_decay_steps", "noise.decay_steps")
ADAPTABLE = (  # the settings that may be `auto`
    *("env.frame_stack", "env.history", "env.max_episode_steps", "env.observation_offset"),
    *("agent.gamma", "agent.n_step", "agent.batch_size", "agent.actor_lr", "agent.critic_lr"),
    *("agent.preactivation_penalty", "agent.smoothness", "model.actor_hidden", "model.critic_hidden"),
    *("agent.critics", "agent.imitation_updates", "agent.relative_penalty"),
    *("model.value_knee", "model.atoms", "model.gain_limit"),
    *("training.warmup_hold", "training.short_episode_steps"),
    *("noise.kind", "noise.sigma", "noise.final_sigma", "noise.range"),
    *("replay.size", "replay.hindsight", "replay.recency"),
    *("training.patience", "training.warmup_steps", "training.warmup_changes", "training.updates_per_step"),
    *("evaluation.every_steps", "evaluation.max_steps", "checkpoint.every_episodes", *SCHEDULE),
)
ALGORITHMS: dict[str, dict[str, float]] = {
    "ddpg": {"critics": 1, "actor_delay": 1, "target_noise": 0.0},
    "td3": {"critics": 2, "actor_delay": 2, "target_noise": 0.2},
}
_DOTTED_NAME = r"[^\W\d]\w*(\.[^\W\d]\w*)*"
_NUMBER = r"[-+]?(?:\d+(?:\.\d+)?|\.\d+)(?:[eE][-+]?\d+)?"


def fold(word: str) -> str:
    """One of our own words, however it was capitalised or hyphenated."""
    return re.sub(r"[-\s]", "_", word.strip().lower())


def _number(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("should be a number")
    if isinstance(value, float) and 1e15 < abs(value) < 1e300:  # so that a count's own limit is named
        return int(value)
    if isinstance(value, str):
        if re.fullmatch(r"[-+]?[\d.]*,[\d,.]+(e[-+]?\d+)?", value.strip(), re.IGNORECASE):
            raise ValueError("should have no comma: write decimals as 0.99 and thousands as 10_000")
        try:
            return int(value) if value.strip().isdecimal() else float(value)
        except ValueError:
            raise ValueError("should be a number") from None
    return value


def _word(value: Any) -> Any:
    return fold(value) if isinstance(value, str) else value


def _nothing(value: Any) -> Any:
    return None if _word(value) in ("none", "null", "") else value


def _widths(value: Any) -> Any:
    if isinstance(value, str):
        return [width for width in value.strip("()[] ").split(",") if width.strip()]
    return [value] if isinstance(value, int | float) else value


def _entries(value: Any, main_key: str) -> Any:
    """A list of mappings with our own keys, where a bare text stands for the mapping's main key."""
    entries = [] if value is None else value if isinstance(value, list) else [value]
    entries = [{main_key: entry} if isinstance(entry, str) or callable(entry) else entry for entry in entries]
    return [{fold(str(key)): item for key, item in e.items()} if isinstance(e, dict) else e for e in entries]


def _device(value: str) -> str:
    if not re.fullmatch(r"auto|cpu|cuda(:[0-9]{1,2})?", value):
        raise ValueError("should be auto, cpu, cuda or cuda:N")
    return value


def _activation(value: str) -> str:
    if value not in ACTIVATIONS:
        raise ValueError(f"should be one of {', '.join(ACTIVATIONS)}")
    return value


def _listed(value: Any) -> Any:
    return [] if value is None else value if isinstance(value, list | tuple) else [value]


def _ordered(pair: list[float]) -> list[float]:
    if len(pair) != 2 or pair[0] > pair[1]:
        raise ValueError("a range should be [low, high]")
    return pair


def _span(value: Any) -> Any:
    """[low, high] for a text such as `50..70`, with None for a side that is left out."""
    match = re.fullmatch(rf"\s*({_NUMBER})?\s*\.\.\s*({_NUMBER})?\s*", value) if isinstance(value, str) else None
    return list(match.groups()) if match else value


def _limit(value: Any, check: ValidatorFunctionWrapHandler) -> Any:
    with contextlib.suppress(TypeError, ValueError):
        low, high = check(_span(value))
        if [low, high].count(None) == 1 or low < high:
            return [low, high]
    raise ValueError("a limit should be [low, high] or low..high; null, or nothing, leaves one side open")


def _target(value: Any, check: ValidatorFunctionWrapHandler) -> Any:
    with contextlib.suppress(TypeError, ValueError):
        value = float(value) if isinstance(value, str) else value
    try:
        return check(_span(value))
    except ValueError:
        raise ValueError("should be a set-point, a range [low, high], or the name of an observation") from None


def _disturbance(value: Any, check: ValidatorFunctionWrapHandler) -> Any:
    try:
        return check(os.fspath(value) if isinstance(value, os.PathLike) else _span(value))
    except ValueError:
        raise ValueError("should be a range [low, high], or a CSV file with a series") from None


def _by_name(value: Any) -> Any:
    """YAML reads a name that is a number as a number."""
    return {str(name): item for name, item in value.items()} if isinstance(value, dict) else value or {}


def is_import_path(text: str) -> bool:
    return bool(re.fullmatch(rf"{_DOTTED_NAME}:[^\W\d]\w*", text))


def _import_path(value: str) -> str:
    if not is_import_path(value):
        raise ValueError("should have the form module:Class")
    return value


def _teacher(value: str) -> str:
    if fold(value) != PID and not is_import_path(value):
        raise ValueError("should have the form module:Class, or be pid")
    return value if is_import_path(value) else PID


T = TypeVar("T")
_AS_IT_IS = PlainSerializer(lambda value: value)
Word = Annotated[T, BeforeValidator(_word)]
# A user's `Config` may hold a class or a function in place of its name, which `load_config` then gives it.
OrObject = Annotated[T, WrapValidator(lambda value, check: value if callable(value) else check(value)), _AS_IT_IS]
Maybe = Annotated[T | None, BeforeValidator(_nothing)]
Count = Annotated[int, Field(ge=0, le=10**15), BeforeValidator(_number)]
PositiveCount = Annotated[int, Field(ge=1, le=10**15), BeforeValidator(_number)]
Seed = Annotated[int, Field(ge=0, lt=2**64), BeforeValidator(_number)]
Real = Annotated[float, Field(allow_inf_nan=False), BeforeValidator(_number)]
NonNegative = Annotated[float, Field(ge=0, allow_inf_nan=False), BeforeValidator(_number)]
Positive = Annotated[float, Field(gt=0, allow_inf_nan=False), BeforeValidator(_number)]
Share = Annotated[float, Field(ge=0, le=1, allow_inf_nan=False), BeforeValidator(_number)]
Widths = Annotated[list[PositiveCount], BeforeValidator(_widths)]
Bounds = Annotated[list[Real], Field(min_length=1), BeforeValidator(_listed)]
Range = Annotated[list[Real], AfterValidator(_ordered)]
LimitEnd = Annotated[Maybe[Real], BeforeValidator(lambda end: None if end in (-math.inf, math.inf) else end)]
Limit = Annotated[list[LimitEnd], WrapValidator(_limit)]
Target = Annotated[Real | Range | str, WrapValidator(_target)]
Disturbance = Annotated[Range | Annotated[str, Field(min_length=1)], WrapValidator(_disturbance)]
ByName = Annotated[dict[str, T], BeforeValidator(_by_name)]
ImportPath = Annotated[str, AfterValidator(_import_path)]
Teacher = Annotated[str, AfterValidator(_teacher)]
Keywords = Annotated[dict[str, Any], BeforeValidator(lambda value: {} if value is None else value)]
Activation = Word[Annotated[str, AfterValidator(_activation)]]
Source = Annotated[str, Field(min_length=1), BeforeValidator(lambda text: SAMPLER if _word(text) == SAMPLER else text)]
Norms = list[Annotated[Literal["none", "before", "after"], BeforeValidator(lambda value: _word(value or "none"))]]
Memory = Annotated[Literal["none", "gru", "lstm"], BeforeValidator(lambda value: _word(value or "none"))]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", validate_assignment=True, str_strip_whitespace=False)
    _is_frozen = False  # see frozen.py

    def __setattr__(self, name: str, value: Any) -> None:
        if self._is_frozen:
            raise TypeError(f"{name} is frozen once the config has been read; `changed` gives a copy")
        try:
            super().__setattr__(name, value)
        except ValidationError as error:
            known = settings(Config()) if isinstance(self, Config) else type(self).model_fields
            raise settings_error(error, {name: value}, known) from None


class WrapperConfig(Section):
    name: OrObject[ImportPath]
    kwargs: Keywords = {}


class EnvConfig(Section):
    id: Maybe[str] = "Pendulum-v1"
    kwargs: Keywords = {}
    wrappers: Annotated[list[WrapperConfig], BeforeValidator(lambda value: _entries(value, "name"))] = []
    frame_stack: Annotated[PositiveCount, Field(le=1024)] = 1
    history: Annotated[list[Annotated[Real, Field(ge=1)]], Field(max_length=16), BeforeValidator(_listed)] = []
    num_envs: Annotated[PositiveCount, Field(le=4096)] = 1
    vectorization: Word[Literal["sync", "async"]] = "sync"
    max_episode_steps: Maybe[PositiveCount] = None
    observation_offset: Maybe[list[Real]] = None
    action_low: Maybe[Bounds] = None
    action_high: Maybe[Bounds] = None
    exclusive: bool = False
    on_error: Word[Literal["stop", "restart"]] = "stop"
    done_means: Word[Literal["auto", "truncated", "failure", "success"]] = "auto"
    attributes: Keywords = {}
    randomize: Annotated[dict[str, Range], BeforeValidator(lambda value: value or {})] = {}
    disturbances: ByName[Disturbance] = {}
    log: Annotated[list[Annotated[str, AfterValidator(column_name)]], BeforeValidator(_listed)] = []
    normalizers: Word[Literal["replace", "keep"]] = "replace"
    controller_at: Word[Literal["bare", "wrapped"]] = "bare"


class ControlConfig(Section):
    track: ByName[Target] = {}
    limits: ByName[Limit] = {}
    tolerance: ByName[Positive] = {}
    max_change: ByName[Positive] = {}
    cost: Word[Literal["absolute", "squared"]] = "absolute"
    reward: OrObject[Maybe[ImportPath]] = None
    setpoint_changes: Annotated[Count, Field(le=1000)] = 1
    integral_action: bool = True
    pid_fallback: bool = True
    step_seconds: Maybe[Positive] = None
    safe_action: Maybe[Bounds] = None
    hold_steps: Count = 10

    @property
    def has_task(self) -> bool:
        return bool(self.track or self.limits or self.tolerance or self.max_change or self.reward)


class AgentConfig(Section):
    algorithm: Word[Literal["ddpg", "td3"]] = "ddpg"
    critics: Maybe[Annotated[PositiveCount, Field(le=1024)]] = None
    actor_delay: Maybe[PositiveCount] = None
    target_noise: Maybe[NonNegative] = None
    target_noise_clip: NonNegative = 0.5
    gamma: Share = 0.99
    tau: Share = 0.005
    actor_lr: NonNegative = 1e-3
    critic_lr: NonNegative = 1e-3
    batch_size: Annotated[PositiveCount, Field(le=10**7)] = 128
    n_step: PositiveCount = 1
    normalize_observations: bool = True
    robust_statistics: bool = False
    normalize_rewards: bool = False
    preactivation_penalty: NonNegative = 1e-3
    relative_penalty: bool = False
    optimizer: Word[Literal["adam", "adamw"]] = "adam"
    betas: Annotated[list[Annotated[Share, Field(lt=1)]], Field(min_length=2, max_length=2)] = [0.9, 0.999]
    weight_decay: NonNegative = 0.0
    max_grad_norm: Maybe[Positive] = None
    bc_weight: NonNegative = 0.0
    smoothness: NonNegative = 0.0
    imitation_updates: Count = 0
    final_lr_share: Maybe[Share] = None
    lr_decay_steps: Maybe[PositiveCount] = None
    update: OrObject[Maybe[ImportPath]] = None
    update_kwargs: Keywords = {}


class ModelConfig(Section):
    actor_hidden: Widths = [64, 64]
    critic_hidden: Widths = [64, 64]
    activation: Activation = "relu"
    critic_activation: Maybe[Activation] = None
    action_layer: Count = 0
    value_knee: Maybe[Positive] = None
    atoms: Annotated[Count, Field(le=1024)] = 0
    value_limit: Positive = 5000.0
    gain_limit: Maybe[Positive] = None
    layer_norm: bool = True
    actor_norms: Norms = []
    critic_norms: Norms = []
    actor_clip: Maybe[Positive] = None
    memory: Memory = "none"
    actor: OrObject[Maybe[ImportPath]] = None
    critic: OrObject[Maybe[ImportPath]] = None


class NoiseConfig(Section):
    kind: Word[Literal["gaussian", "ou", "pink", "parameter"]] = "gaussian"
    sigma: NonNegative = 0.1
    range: Annotated[Real, Field(ge=1)] = 1.0
    theta: Annotated[Share, Field(gt=0)] = 0.15
    final_sigma: Maybe[NonNegative] = None
    decay_steps: Maybe[PositiveCount] = None


class ReplayConfig(Section):
    size: PositiveCount = 1_000_000
    recency: Annotated[Real, Field(ge=1, le=10)] = 1.0
    prioritized: bool = False
    hindsight: Word[Literal[False, True, "future", "final"]] = False
    sequence_steps: PositiveCount = 32
    burn_in_steps: Count = 8


class TrainingConfig(Section):
    steps: Maybe[Count] = None
    episodes: Maybe[Count] = None
    minutes: Maybe[Positive] = None
    target_return: Maybe[Real] = None
    patience: Maybe[PositiveCount] = None
    warmup_steps: Count = 1000
    warmup_hold: Annotated[PositiveCount, Field(le=10**6)] = 1
    warmup_changes: Count = 0
    short_episode_steps: Count = 0
    lasting_failures: bool = True
    hold_steps: Count = 0
    updates_per_step: NonNegative = 1.0
    offline_updates: Count = 0
    teacher: OrObject[Maybe[Teacher]] = None


class EvaluationConfig(Section):
    every_steps: Count = 1000
    episodes: Annotated[PositiveCount, Field(le=10**6)] = 10
    max_steps: Maybe[PositiveCount] = None
    seed: Seed = 0
    kwargs: Keywords = {}


class CheckpointConfig(Section):
    every_episodes: Count = 1
    keep: PositiveCount = 100


class MultiAgentConfig(Section):
    critic: Word[Literal["central", "independent"]] = "central"
    policies: Word[Literal["shared", "separate"] | PositiveCount] = "shared"


class SourceConfig(Section):
    source: OrObject[Source]
    share: Maybe[NonNegative] = None


class DataConfig(Section):
    input: Annotated[
        OrObject[Source | Annotated[list[SourceConfig], Field(min_length=1)]],
        BeforeValidator(lambda value: _entries(value, "source") if isinstance(value, list | dict) else value),
    ] = SAMPLER
    input_config: Keywords = {}
    output: OrObject[Maybe[str]] = None
    output_config: Keywords = {}
    actions_in_input_normalized: Word[Literal["auto", True, False]] = "auto"


class Config(Section):
    """All the settings of a run. Every one is optional: `Config(agent={"algorithm": "td3"})`.

    From `env` on, each argument is a dict of settings, which docs/configuration.md lists.

    Args:
        seed: Decides all random numbers of training.
        device: "auto", "cpu", "cuda" or "cuda:N".
        backend: "auto" compiles the update where it can, "fused" insists on that, and "torch" never does.
        threads: The most threads that an update uses, or "auto".
        cuda_graph: Whether a GPU replays each update as a CUDA graph.
        tensorboard: Whether the metrics are also written for TensorBoard.
        env: The plant, and how it is made, wrapped and varied.
        control: The control task: set-points, limits and tolerances.
        agent: The algorithm, and its rates and weights.
        model: The networks.
        noise: The noise that training adds to the actions.
        replay: The store of past steps.
        training: How training starts, and when it ends.
        evaluation: The episodes that choose the best weights.
        checkpoint: How often numbered weights are written, and how many are kept.
        multi_agent: A team's critics and policies.
        data: Recorded episodes to read, or to write.
    """

    seed: Seed = 0
    device: Word[Annotated[str, AfterValidator(_device)]] = "auto"
    backend: Word[Literal["auto", "fused", "torch"]] = "auto"
    threads: Word[Literal["auto"] | Annotated[PositiveCount, Field(le=1024)]] = "auto"
    cuda_graph: bool = False
    tensorboard: bool = False
    env: EnvConfig = EnvConfig()
    control: ControlConfig = ControlConfig()
    agent: AgentConfig = AgentConfig()
    model: ModelConfig = ModelConfig()
    noise: NoiseConfig = NoiseConfig()
    replay: ReplayConfig = ReplayConfig()
    training: TrainingConfig = TrainingConfig()
    evaluation: EvaluationConfig = EvaluationConfig()
    checkpoint: CheckpointConfig = CheckpointConfig()
    multi_agent: MultiAgentConfig = MultiAgentConfig()
    data: DataConfig = DataConfig()

    def __init__(self, /, **sections: Any) -> None:
        try:
            super().__init__(**sections)
        except ValidationError as error:
            raise settings_error(error, sections, settings(Config())) from None


def settings(config: Config) -> dict[str, Any]:
    """Every setting by its dotted key."""
    flat = {}
    for name, value in config:
        if isinstance(value, Section):
            flat.update({f"{name}.{key}": item for key, item in value.model_dump().items()})
        else:
            flat[name] = value
    return flat


def has_only_the_sampler(config: Config) -> bool:
    """Whether all experience is live, with no recorded data and no reader of the user's."""
    return [source for source, _ in sources_of(config)] == [SAMPLER]


def needs_whole_episodes(config: Config) -> bool:
    """Whether `training.short_episode_steps` is ruled out."""
    return config.env.exclusive or bool(config.data.output) or not has_only_the_sampler(config)


def sources_of(config: Config) -> list[tuple[str, float]]:
    """Each source of experience with its share of a batch. Those without one split what the others leave."""
    if isinstance(config.data.input, str):
        return [(config.data.input, 1.0)]
    stated = [entry.share for entry in config.data.input if entry.share is not None]
    rest = max(1 - sum(stated), 0) / max(len(config.data.input) - len(stated), 1)
    return [(entry.source, rest if entry.share is None else entry.share) for entry in config.data.input]
