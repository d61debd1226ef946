"""Building a run's parts from its config. Nothing here writes a file."""

import logging
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path

from ddpg.config import Config
from ddpg.config.schema import SAMPLER, is_import_path, sources_of
from ddpg.data import InputReader, IOContext
from ddpg.data.files import check_options
from ddpg.data.intake import Recording
from ddpg.data.live import NeedsLiveRun, Worker
from ddpg.data.sources import open_reader
from ddpg.envs.codec import Codec
from ddpg.envs.goals import GoalRules
from ddpg.envs.host import Factory, Host
from ddpg.envs.sampler import Sampler, checked_spaces
from ddpg.envs.vector import VectorEnv, open_envs
from ddpg.envs.workers import LocalHost
from ddpg.errors import InputError
from ddpg.experiment.metrics import TensorBoard
from ddpg.experiment.weights import describe, one_copy
from ddpg.learning.choice import choose_device, choose_threads
from ddpg.probing import probe_sampler
from ddpg.seeds import Stream, derive_seed
from ddpg.team import Role, mapping_of
from ddpg.team_agent import TeamAgent
from ddpg.training.feeds import Feed, LiveFeed, OfflineFeed, ReaderFeed
from ddpg.training.torch_state import borrowing_torch

log = logging.getLogger("ddpg")


class Assembly:
    """The environments and the data come first, since they decide the team; then `build_agent`.

    `folder()` gives the run's folder, making it if need be; only a user's own reader needs it this early.
    """

    def __init__(
        self, config: Config, factory: Factory | None, stack: ExitStack, folder: Callable[[], Path], worker_index: int
    ) -> None:
        self.config, self.factory, self.stack, self.worker_index = config, factory, stack, worker_index
        if config.tensorboard:
            TensorBoard.require()
        self.is_live = any(source == SAMPLER for source, _ in sources_of(config))
        has_env = self.is_live or factory is not None or config.env.id is not None
        self._hosts: list[Host] = []
        envs = self._open_envs(copies=self.is_live) if has_env else None
        self.worker = Worker(envs, {str(key): own for key, own in checked_spaces(envs).items()} if envs else None)
        self.recordings: list[Recording] = []
        self.shares = [0.0]
        if not any(is_import_path(source) for source, _ in sources_of(config)):  # a user's reader has its own
            check_options(config.data.input_config)
        self._live_reader: InputReader | None = None
        for source, share in sources_of(config):
            self._take_in(source, share, envs is None or envs.layout.solo, folder)

        seed, frames = config.seed, config.env.frame_stack
        state_sizes = {recording.state_size for recording in self.recordings}
        with_state = config.multi_agent.critic == "central" and 0 not in state_sizes
        self.sampler = self.examiner = None
        if envs:
            self.sampler = Sampler(envs, lambda env, n: derive_seed(seed, Stream.EPISODES, env, n), with_state, frames)
            self.sampler.keeps_traces = bool(config.data.output or self._live_reader)
            self.codec = self.sampler.codec
        else:
            first = self.recordings[0]
            self.codec = Codec(first.spaces, first.team.solo, first.state_size if with_state else 0, frames)
        if envs and config.evaluation.every_steps:
            single = self._open_envs(copies=False)
            self.examiner = Sampler(single, lambda _, n: derive_seed(seed, Stream.EVALUATION, n), with_state, frames)
        for recording in self.recordings:
            if not self.codec.team.state_size:
                recording.drop_states()
            elif frames * recording.state_size != self.codec.team.state_size:
                raise InputError(f"{recording.name}: its states have another size than the environment's")

    def ioctx(self, log_dir: Path | None, config: Config | None = None) -> IOContext:
        return IOContext(log_dir and str(log_dir), config or self.config, self.worker_index, self.worker)

    def probe_sampler(self) -> Sampler | None:
        """An environment of its own, on which to try someone else's weights."""
        if self.sampler is None:
            return None
        return probe_sampler(self._open_envs(copies=False), self.config.env.frame_stack)

    def build_agent(self, roles: list[Role], config: Config) -> tuple[TeamAgent, Feed]:
        """`config` may have taken the architecture of weights to start from."""
        self.config, team = config, self.codec.team
        device, threads = choose_device(config, team), choose_threads(config, team)
        self.stack.enter_context(borrowing_torch(device, threads.torch, derive_seed(config.seed, Stream.TORCH)))
        goals = None
        if config.replay.hindsight:
            self._open_envs(copies=False)
            goals = GoalRules(self._hosts[-1])
        recorded = [recording.episodes for recording in self.recordings]
        agent = TeamAgent(roles, config, goals, recorded, self.shares, self.is_live, threads.fused)
        describe(agent.policies, self.codec.spaces, config.env, config.agent.gamma)
        name = config.agent.algorithm.upper() + ("+BC" if config.agent.bc_weight else "")
        task = (config.env.id or "your environment") if self.is_live else "recorded data"
        log.info("%s on %s, with the %s learner on %s.", name, task, agent.learner.name, agent.device)
        if not team.solo:
            log.info("Policies: %s.", ", ".join(f"{agent} -> {policy}" for agent, policy in mapping_of(roles).items()))
        if not (self.is_live and self.sampler):
            if not config.agent.bc_weight:
                log.warning("Offline, values run away unless agent.bc_weight holds the policy to the data; try 0.4.")
            return agent, OfflineFeed(agent)
        if not self._live_reader:
            return agent, LiveFeed(agent, self.sampler)
        normalized = config.data.actions_in_input_normalized is True
        feed = ReaderFeed(LiveFeed(agent, self.sampler), self._live_reader, normalized)
        self.worker.play_episode = feed.play_episode
        return agent, feed

    def _open_envs(self, copies: bool) -> VectorEnv:
        envs = self.stack.enter_context(
            open_envs(self.config.env if copies else one_copy(self.config.env), self.factory)
        )
        self._hosts += [host.host for host in envs.hosts if isinstance(host, LocalHost)]
        if len({id(getattr(host.env, "unwrapped", host.env)) for host in self._hosts}) < len(self._hosts):
            raise InputError("the factory returned the same environment twice; it should make a new one each call")
        return envs

    def _take_in(self, source: str, share: float, solo: bool, folder: Callable[[], Path]) -> None:
        if source == SAMPLER:
            self.shares[0] = share
            return
        config = self.config.model_copy(deep=True)
        config.data.input = source
        ioctx = self.ioctx(folder() if is_import_path(source) else None, config)
        reader = open_reader(ioctx)
        try:
            spaces, solo = (
                (self.recordings[0].spaces, self.recordings[0].team.solo)
                if self.recordings
                else (self.worker.spaces, solo)
            )
            self.recordings.append(Recording(reader, ioctx, spaces, solo))
            self.shares.append(share)
        except NeedsLiveRun:
            if self.is_live or config.env.num_envs > 1 or config.env.frame_stack > 1:
                raise InputError(
                    f"{source} reads from the live sampler, so it must be the only source that does, "
                    "with env.num_envs and env.frame_stack at 1"
                ) from None
            self.is_live, self.shares[0], self._live_reader = True, share, open_reader(ioctx)
