"""Settings that are valid alone but not together."""

from collections.abc import Collection, Iterator

from ddpg.config.schema import (
    SAMPLER,
    Config,
    has_only_the_sampler,
    is_import_path,
    needs_whole_episodes,
    settings,
    sources_of,
)

Conflicts = Iterator[tuple[tuple[str, ...], str]]

_UNSUPPORTED = {
    ("replay.hindsight", "model.memory"): "a new goal would have to hold for a whole window",
    ("replay.hindsight", "env.frame_stack"): "each stacked frame would carry a goal of its own",
    ("replay.hindsight", "env.history"): "the filters would remember the old goal",
    ("env.history", "env.frame_stack"): "each is a way to show the recent past",
    ("model.memory", "cuda_graph"): "a graph needs batches of one shape, and windows differ in length",
    ("model.memory", "noise.kind"): "the shifted actor would need a memory of its own",
    ("model.memory", "model.actor"): "your own network gets no recurrent core",
    ("model.memory", "model.critic"): "your own network gets no recurrent core",
}


def conflicts(config: Config, undecided: Collection[str]) -> Conflicts:
    """The keys involved in each, and what is wrong."""
    model = config.model
    if model.action_layer > len(model.critic_hidden):
        yield (
            ("model.action_layer", "model.critic_hidden"),
            f"model.action_layer is {model.action_layer}, but the critic's layers are numbered "
            f"0 to {len(model.critic_hidden)}",
        )
    for kind in ("actor", "critic"):
        norms = getattr(model, f"{kind}_norms")
        hidden = getattr(model, f"{kind}_hidden")
        if norms and len(norms) != len(hidden) + 1:
            yield (
                (f"model.{kind}_norms", f"model.{kind}_hidden"),
                f"model.{kind}_norms needs {len(hidden) + 1} entries: one for the input, and one for each hidden layer",
            )
    for schedule in (("noise.final_sigma", "noise.decay_steps"), ("agent.final_lr_share", "agent.lr_decay_steps")):
        if [settings(config)[key] for key in schedule].count(None) == 1 and set(schedule).isdisjoint(undecided):
            yield schedule, f"{' and '.join(schedule)} make one schedule; give both or neither"
    if config.training.target_return is not None and not config.evaluation.every_steps:
        yield (
            ("training.target_return", "evaluation.every_steps"),
            "training.target_return is the return of an evaluation, but evaluation.every_steps is 0",
        )
    if config.training.patience and not config.evaluation.every_steps:
        yield (
            ("training.patience", "evaluation.every_steps"),
            "training.patience counts evaluations, but evaluation.every_steps is 0",
        )
    if model.atoms and (model.atoms < 3 or not (model.value_knee or model.critic or "model.value_knee" in undecided)):
        yield ("model.atoms", "model.value_knee"), "model.atoms needs to be at least 3, and needs a model.value_knee"
    if config.replay.hindsight and any(config.env.observation_offset or ()):
        yield (
            ("env.observation_offset", "replay.hindsight"),
            "env.observation_offset would shift the goals that replay.hindsight judges",
        )
    if config.replay.size < (config.env.frame_stack + 1) * config.env.num_envs:
        yield (
            ("replay.size", "env.num_envs"),
            f"replay.size is {config.replay.size}, but each environment needs {config.env.frame_stack + 1}",
        )
    features = {
        "model.memory": model.memory != "none",
        "replay.hindsight": bool(config.replay.hindsight),
        "env.frame_stack": config.env.frame_stack > 1,
        "env.history": bool(config.env.history),
        "noise.kind": config.noise.kind == "parameter",
        "cuda_graph": config.cuda_graph,
        "model.actor": bool(model.actor),
        "model.critic": bool(model.critic),
    }
    for pair, reason in _UNSUPPORTED.items():
        if all(features[key] for key in pair):
            first, second = (f"{key}: {settings(config)[key]}" for key in pair)
            yield pair, f"{first} cannot be combined with {second}, as {reason}"
    if config.cuda_graph and (config.device == "cpu" or config.backend == "fused"):
        yield ("cuda_graph", "device", "backend"), "cuda_graph needs a GPU, but device or backend asks for the CPU"
    yield from _env_conflicts(config)
    yield from _data_conflicts(config)
    if config.backend == "fused" and config.device.startswith("cuda"):
        yield ("backend",), "backend is fused, but the fused learner runs only on a CPU; use backend: auto"


def _env_conflicts(config: Config) -> Conflicts:
    env = config.env
    bounds = ("env.action_low", "env.action_high")
    if (env.action_low is None) != (env.action_high is None):
        yield bounds, "give both env.action_low and env.action_high, or neither"
    elif env.action_low and env.action_high:
        lengths = {len(env.action_low), len(env.action_high)}
        if len(lengths - {1}) > 1 or any(
            low > high for low, high in zip(env.action_low * max(lengths), env.action_high * max(lengths), strict=False)
        ):
            yield bounds, "env.action_low should be below env.action_high, and as long or one number"
    for name in sorted(env.disturbances.keys() & {*env.attributes, *env.randomize}):
        yield (
            ("env.disturbances",),
            f"env.disturbances sets {name} at each step, so env.attributes or env.randomize cannot",
        )
    if env.exclusive and config.evaluation.kwargs:
        yield (
            ("evaluation.kwargs", "env.exclusive"),
            "evaluation.kwargs needs a second copy, but env.exclusive allows one",
        )
    if config.training.teacher and not has_only_the_sampler(config):
        yield ("training.teacher", "data.input"), "training.teacher cannot be combined with recorded data in data.input"
    if env.history and not has_only_the_sampler(config):
        yield ("env.history", "data.input"), "env.history cannot be combined with recorded data in data.input"
    if config.training.teacher and not config.training.warmup_steps:
        yield (
            ("training.teacher", "training.warmup_steps"),
            "training.teacher acts through the warm-up, which has 0 steps",
        )
    if config.training.short_episode_steps and needs_whole_episodes(config):
        yield (
            ("training.short_episode_steps", "env.exclusive", "data.input", "data.output"),
            "training.short_episode_steps cuts episodes off, but env.exclusive, data.input and data.output need "
            "whole ones",
        )
    if env.exclusive and env.num_envs > 1:
        yield ("env.exclusive", "env.num_envs"), f"env.exclusive allows one copy, but env.num_envs is {env.num_envs}"


def _data_conflicts(config: Config) -> Conflicts:
    sources = sources_of(config)
    training = config.training
    names = [source for source, _ in sources]
    if not sum(share for _, share in sources) or names.count(SAMPLER) > 1:
        yield ("data.input",), "data.input needs a share above 0, and can name the sampler only once"
    if training.offline_updates and not (SAMPLER in names and len(names) > 1):
        yield (
            ("training.offline_updates", "data.input"),
            "training.offline_updates come before live steps, so data.input should list recorded data and the sampler",
        )
    if any(map(is_import_path, names)):  # a user's reader may use the sampler
        return
    needs_episodes = {"training.episodes": training.episodes is not None, "data.output": config.data.output}
    needs_env = {
        "training.target_return": training.target_return is not None,
        "replay.hindsight": config.replay.hindsight,
    }
    for key in needs_episodes if SAMPLER not in names else ():
        if needs_episodes[key]:
            yield (key, "data.input"), f"{key} needs live episodes, but data.input does not include the sampler"
    for key in needs_env if SAMPLER not in names and config.env.id is None else ():
        if needs_env[key]:
            yield (key, "env.id"), f"{key} needs an environment, but env.id is empty"
