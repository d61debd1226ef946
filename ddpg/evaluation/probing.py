"""Deciding what someone else's weights cannot say, by trying each reading on the environment. Never in silence."""

import logging
from collections.abc import Callable
from itertools import islice, product

import numpy as np
import torch

from ddpg.common.activations import ACTIVATIONS
from ddpg.common.team import SOLO, Role, Status, Team, join_steps
from ddpg.envs.plant import Plant
from ddpg.envs.spaces import ActionScale, AgentSpaces, flat_size
from ddpg.envs.stepping.sampler import Sampler
from ddpg.errors import DamagedFileError, InputError
from ddpg.evaluation.playing import Actors, gaussian_noise, play
from ddpg.weights.files import AgentDescription, Description, Weights
from ddpg.weights.foreign.conversion import Foreign, Reading, convert, norm_places
from ddpg.weights.foreign.layers import Chain
from ddpg.weights.saved import SavedPolicies

log = logging.getLogger("ddpg")

POLICY = "policy_0"
EPISODES = 3
MOST_STEPS = 1000
FIRST_EPISODE = 1_000_000  # far from those that are evaluated afterwards
RETURN_MARGIN = 0.25  # of the larger of the two mean returns
GAIN_RATIO = 0.15  # of the assumed reading's gain over random play to its rival's
ERROR_RATIO = 0.8  # a critic's reading must cut the Bellman error to this
NOISE = 0.3  # only actions that vary can show their scale


def probe_sampler(plant: Plant, sharing: Sampler | None = None) -> Sampler:
    """On fixed episodes, so that no seed changes how the weights are read."""
    sampler = plant.sampler(lambda _, episode: episode, sharing=sharing)
    sampler.count_anew("probe step")
    return sampler


def import_foreign(
    saved: SavedPolicies, spaces: AgentSpaces, sampler: Sampler | None, default_activation: str = "relu"
) -> None:
    """Turn the foreign files of `saved` into weights. Without a `sampler`, nothing can be probed."""
    if sampler and not sampler.team.solo:
        raise InputError(f"{saved.path}: was not saved by ddpg, and such weights can only play a single agent")
    for kind, foreign in saved.foreign.items():
        state_size = sampler.team.observation_size if sampler else flat_size(spaces.observation)
        chains = foreign.chains(state_size, spaces.action.low.size)

        def weights_of(reading: Reading, foreign: Foreign = foreign, chains: list[Chain] = chains) -> Weights:
            return _weights(foreign, chains, reading, spaces)

        readings = _readings(saved, foreign, chains[0], spaces, default_activation)
        if len(readings) == 1:
            chosen = readings[0]
            why = "as the file says" if foreign.file.sb3 else "as you said"
        elif sampler is None or (kind == "critic" and not saved.actors):
            chosen = readings[0]
            why = "by assumption, with no environment and actor to probe"
        elif sampler.envs.rig:
            chosen = readings[0]
            why = "by assumption, as an env.exclusive plant is not probed"
        elif kind == "actor":
            chosen, why = _probe_actor(saved, readings, weights_of, sampler)
        else:
            chosen, why = _probe_critic(saved, readings, weights_of, sampler)
        (saved.actors if kind == "actor" else saved.critics)[POLICY] = weights = weights_of(chosen)
        _announce(saved, weights, chains[0], _words(chosen, readings, kind, always=True), why, len(readings) > 1)
    saved.foreign = {}


def _readings(saved: SavedPolicies, foreign: Foreign, chain: Chain, spaces: AgentSpaces, default: str) -> list[Reading]:
    """The candidates, with the one to assume first."""
    hints = saved.hints
    is_critic = foreign.kind == "critic"
    activation = (hints.critic_activation if is_critic else hints.activation) or foreign.stated_activation
    is_unit = bool((spaces.action.low == -1).all() and (spaces.action.high == 1).all())
    scale = hints.critic_scale if is_critic and not is_unit else "normalized"
    return [
        Reading(*fields)
        for fields in product(
            [activation] if activation else dict.fromkeys([default, *ACTIVATIONS]),
            norm_places(chain),
            [scale] if scale else ["normalized"] if foreign.file.sb3 else ["normalized", "env"],
            # Our own critics, if they lost their description on the way.
            [True, False] if is_critic and chain.layers[0].name.startswith("heads.") and not chain.norms else [False],
        )
    ]


def _weights(foreign: Foreign, chains: list[Chain], reading: Reading, spaces: AgentSpaces) -> Weights:
    try:
        blueprint, tensors = convert(foreign.kind, chains, reading, spaces.action)
    except (RuntimeError, KeyError, ValueError) as error:
        raise InputError(f"{foreign.path}: its tensors do not fit together ({error})") from None
    if not all(tensor.isfinite().all() for tensor in tensors.values()):
        raise DamagedFileError(f"{foreign.path}: its weights hold NaN or inf")
    blueprint.clip = foreign.output_clip if foreign.kind == "actor" else None
    agents = {SOLO: AgentDescription.of(POLICY, spaces)}
    description = Description(network=blueprint, env=None, gamma=foreign.gamma, policy=POLICY, agents=agents)
    return Weights(foreign.path, description, tensors)


def _actors(saved: SavedPolicies, weights: Weights, team: Team) -> Actors:
    return Actors.of(
        SavedPolicies({POLICY: weights}, {}, hints=saved.hints), [Role(POLICY, team, (0,), 0, central=False)]
    )


def _probe_actor(
    saved: SavedPolicies, readings: list[Reading], weights_of: Callable[[Reading], Weights], sampler: Sampler
) -> tuple[Reading, str]:
    """Another reading wins if it does better in every episode, and by a clear margin on average.

    A poor policy may score more by chance when it is misread. So the assumed reading falls only if it does hardly
    better than random play, and the rival far better.
    """
    returns = np.zeros((len(readings) + 1, EPISODES))
    generator = np.random.default_rng(0)

    def at_random(action: np.ndarray) -> np.ndarray:
        return generator.uniform(-1, 1, action.shape).astype(np.float32)

    def unless_nan(action: np.ndarray) -> np.ndarray:
        if np.isnan(action).any():
            raise DamagedFileError(f"{saved.path}: gives NaN for an action, as its numbers overflow")
        return action

    for number, reading in enumerate([*readings, readings[0]]):
        player = _actors(saved, weights_of(reading), sampler.team).new_player()
        alter = at_random if number == len(readings) else unless_nan
        for episode in range(EPISODES):
            steps = islice(play(sampler, player, FIRST_EPISODE + episode, alter), MOST_STEPS)
            returns[number, episode] = sum(float(step.reward[0, 0]) for step in steps)
    *means, floor = returns.mean(axis=1)

    def beats(one: int, other: int) -> bool:
        margin = RETURN_MARGIN * max(abs(means[one]), abs(means[other]))
        return bool((returns[one] > returns[other]).all() and means[one] - means[other] > margin)

    rivals = [n for n in range(len(readings)) if beats(n, 0) and means[0] - floor < GAIN_RATIO * (means[n] - floor)]
    chosen = max(rivals, key=lambda n: means[n], default=0)
    ties = [n for n in range(len(readings)) if n != chosen and not beats(chosen, n)]
    return readings[chosen], _verdict(readings, "actor", "mean returns", np.array(means), chosen, ties)


@torch.no_grad()
def _probe_critic(
    saved: SavedPolicies, readings: list[Reading], weights_of: Callable[[Reading], Weights], sampler: Sampler
) -> tuple[Reading, str]:
    actors = _actors(saved, saved.actors[POLICY], sampler.team)
    generator = np.random.default_rng(0)
    noisy = gaussian_noise(NOISE, generator)
    plays = (islice(play(sampler, actors.new_player(), FIRST_EPISODE + n, noisy), MOST_STEPS) for n in range(EPISODES))
    steps = join_steps([step for one in plays for step in one])
    next_action = actors.act(steps.next_observation)
    errors = np.zeros(len(readings))
    for number, reading in enumerate(readings):
        weights = weights_of(reading)
        critic = weights.build()
        discount = weights.description.gamma * (steps.status != Status.TERMINATED)
        pairs = ((steps.observation, steps.action), (steps.next_observation, next_action))
        value, next_value = (critic(*map(torch.from_numpy, pair))[:, :1].numpy() for pair in pairs)
        # Relative to the values' spread: a wrong activation flattens them, which alone would shrink the error.
        spread = np.abs(value - np.median(value)).mean() + 1e-9
        errors[number] = np.abs(steps.reward + discount * next_value - value).mean() / spread
    # The first reading that nothing clearly beats, so that each departure from the assumptions has to earn its place.
    chosen = next(n for n in range(len(readings)) if errors.min() >= ERROR_RATIO * errors[n])
    ties = [n for n in range(len(readings)) if n != chosen and errors[chosen] >= ERROR_RATIO * errors[n]]
    return readings[chosen], _verdict(readings, "critic", "relative Bellman errors", errors, chosen, ties)


def _words(reading: Reading, readings: list[Reading], kind: str, always: bool = False) -> str:
    """The parts of a reading in which the candidates differ."""
    texts = (
        reading.activation,
        f"norms {reading.norm_place} the activation",
        "actions in [-1, 1]" if reading.scale == "normalized" else "actions in the environment's units",
        "with LayerNorm" if reading.plain_norm else "without LayerNorm",
    )
    shown = [len(set(values)) > 1 for values in zip(*readings, strict=True)]
    shown[0] |= always
    shown[2] |= always and kind == "critic"
    return ", ".join(text for text, show in zip(texts, shown, strict=True) if show)


def _verdict(readings: list[Reading], kind: str, measure: str, values: np.ndarray, chosen: int, ties: list[int]) -> str:
    table = "; ".join(
        f"{_words(reading, readings, kind)} {value:,.4g}" for reading, value in zip(readings, values, strict=True)
    )
    if not ties:
        return f"which clearly won a probe ({measure}: {table})"
    rivals = " or ".join(_words(readings[n], readings, kind) for n in ties)
    how = "which won a probe that was" if chosen else "by assumption, as the probe was"
    return f"{how} inconclusive against {rivals} ({measure}: {table})"


def _announce(saved: SavedPolicies, weights: Weights, chain: Chain, reading: str, why: str, guessed: bool) -> None:
    network = weights.description.network
    facts = ["-".join(map(str, [network.state_size, *network.hidden, chain.layers[-1].shape[0]]))]
    facts += sorted({"BatchNorm" if "running_var" in norm.parts else "LayerNorm" for norm in chain.norms.values()})
    facts += ["observation statistics"] * network.normalize_observations
    if network.kind == "critic":
        facts += [f"action at layer {network.action_layer}", *["twin"] * (network.critics - 1)]
        flags = "--critic-activation and --critic-scale override"
    else:
        facts.append(
            "tanh output sent as it is" if saved.hints.actor_scale == "raw" else "tanh output mapped to the bounds"
        )
        flags = "--activation overrides"
    where = f" under {chain.name}" if chain.name else ""
    text = f"{weights.path}: {network.kind}{where}, {', '.join(facts)}. Read with {reading}, {why}."
    if chain.passed_over:
        log.warning("%s: not used, as part of no actor or critic: %.300s.", weights.path, ", ".join(chain.passed_over))
    scale = ActionScale(weights.description.agents[SOLO].spaces().action)
    for module in chain.others:
        for suffix, ours in (("scale", scale.reach), ("bias", scale.middle)):
            theirs = next(iter(module.parts.values())).flatten().numpy()
            if module.name.endswith(suffix) and (theirs.size not in (1, ours.size) or not np.allclose(theirs, ours)):
                log.warning(
                    "%s: %s is %s, but the bounds, which are used, give %s.", weights.path, module.name, theirs, ours
                )
    log.log(logging.WARNING if guessed else logging.INFO, "%s", f"{text} {flags} that." if guessed else text)
