"""Starting and resuming a run: everything is checked and built before a file is touched."""

import logging
import platform
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import torch

from ddpg.config import Config, ConfigSource, load_config
from ddpg.config.yaml_files import plain, yaml_dump
from ddpg.envs.goals import GoalRules
from ddpg.envs.host import Factory
from ddpg.envs.sampler import Sampler
from ddpg.envs.vector import open_envs
from ddpg.envs.workers import LocalHost
from ddpg.errors import InputError, RunError
from ddpg.experiment import folder as layout
from ddpg.experiment.metrics import TensorBoard
from ddpg.experiment.saved import SavedTeam, open_saved
from ddpg.experiment.scores import read_scores
from ddpg.experiment.vault import Vault
from ddpg.experiment.weights import describe, one_copy
from ddpg.files import PathLike, as_path, write_atomically
from ddpg.learning.choice import choose_device, choose_threads
from ddpg.plotting import distinct_names, draw_scores
from ddpg.seeds import Stream, derive_seed
from ddpg.team import Role, cast_roles, deal_policies, mapping_of
from ddpg.team_agent import TeamAgent
from ddpg.training.records import Callback, Progress, TrainResult
from ddpg.training.resuming import note_differences, resumed_config
from ddpg.training.run import Run
from ddpg.training.torch_state import borrowing_torch

log = logging.getLogger("ddpg")


def train(
    config: ConfigSource = None,
    *,
    env: Factory | None = None,
    out: PathLike | None = None,
    resume: PathLike | bool | None = None,
    callback: Callback | None = None,
) -> TrainResult:
    """Train from a config file, a preset's name, a dict or a `Config`; None is all the defaults.

    `env` makes a new environment, in place of `env.id`. `out` is the run's folder. `resume` is a run's
    folder, or True for the newest; a dict as `config` then holds just the changes. `callback(progress)`
    runs after each episode, and stops the run by returning True.
    """
    with Launch(env) as launch:
        if not resume:
            return launch.train(launch.start(load_config(config), out), callback)
        if out is not None:
            raise InputError("a resumed run stays in its own folder; leave out `out`")
        return launch.train(launch.resume(None if resume is True else resume, config), callback)


class Launch(ExitStack):
    """Holds what a run has open: its lock, its environments and torch's settings."""

    def __init__(self, factory: Factory | None = None) -> None:
        super().__init__()
        self.factory = factory

    def start(
        self,
        config: Config,
        out: PathLike | None,
        actor: PathLike | None = None,
        critic: PathLike | None = None,
    ) -> Run:
        if out is not None:
            layout.refuse_if_taken(as_path(out))
        if self.factory is not None:
            config.env.id = None
        saved = None if actor is None and critic is None else open_saved(actor, critic)
        sampler, examiner = self._samplers(config)
        if saved:
            roles, config = _fit_weights(saved, sampler, config)
        else:
            roles = _fresh_roles(sampler, config)
        agent = self._agent(roles, sampler, config)
        if saved:
            saved.load_into(agent.policies)
            agent.pretrained = True
        for env in range(config.env.num_envs):
            sampler.begin(env)
        try:
            folder = layout.new_folder() if out is None else as_path(out)
            self.enter_context(layout.locked(folder))
        except OSError as error:
            raise InputError(f"{out or layout.EXPERIMENTS}: cannot make the run's folder: {error.strerror}") from None
        layout.refuse_if_taken(folder)  # another process may have been quicker
        run = Run(agent, sampler, examiner, Vault(folder), _setup(agent))
        return self._open_folder(run, is_new=True)

    def resume(self, path: PathLike | None, source: ConfigSource = None, overrides: Sequence[str] = ()) -> Run:
        folder = layout.find_run(path, resumable=True)
        if not any((folder / layout.RESUME).glob("state_*")) and layout.has_results(folder):
            raise InputError(f"{folder}: holds no resume state; start a new run from its weights with --actor {folder}")
        try:
            self.enter_context(layout.locked(folder))
        except OSError as error:
            raise InputError(f"{folder}: cannot be written to: {error.strerror}") from None
        vault = Vault(folder)
        state = vault.open_newest()
        config = resumed_config(folder, state and state["setup"]["config"], source, overrides)
        if config.env.id is None and self.factory is None:
            raise InputError(f"{folder}: was trained on a factory; resume it with ddpg.train(resume=..., env=...)")
        sampler, examiner = self._samplers(config)
        roles = _stored_roles(state["setup"], sampler, config) if state else _fresh_roles(sampler, config)
        agent = self._agent(roles, sampler, config)
        run = Run(agent, sampler, examiner, vault, _setup(agent))
        if state:
            note_differences(state["setup"]["arithmetic"], run.setup["arithmetic"])
            run.load_state_dict(state)
        else:
            for env in range(config.env.num_envs):
                sampler.begin(env)
        log.info("Resuming %s at step %s.", folder, f"{agent.steps:,}")
        if run.is_finished():
            key = "target_return" if run.reached_target() else "steps"
            log.warning("This run has reached its limit; to extend it, raise that, as in --set training.%s=N.", key)
        return self._open_folder(run, is_new=not state)

    def train(
        self, run: Run, callback: Callback | None = None, watch: Callable[[Progress], None] | None = None
    ) -> TrainResult:
        with _naming_the_run(run.folder):
            run.train(callback, watch)
            if run.history.scores:
                figure = draw_scores([read_scores(run.folder)], distinct_names([run.folder]))
                write_atomically(run.folder / layout.FIGURE, figure)
        return run.result()

    def _samplers(self, config: Config) -> tuple[Sampler, Sampler | None]:
        """One for training and, on an environment of its own, one for evaluation."""
        if config.tensorboard:
            TensorBoard.require()
        seed, frames = config.seed, config.env.frame_stack
        envs = self.enter_context(open_envs(config.env, self.factory))
        with_state = config.multi_agent.critic == "central"
        sampler = Sampler(envs, lambda env, n: derive_seed(seed, Stream.EPISODES, env, n), with_state, frames)
        examiner, hosts = None, list(envs.hosts)
        if config.evaluation.every_steps:
            single = self.enter_context(open_envs(one_copy(config.env), self.factory))
            examiner = Sampler(single, lambda _, n: derive_seed(seed, Stream.EVALUATION, n), with_state, frames)
            hosts += single.hosts
        local = [getattr(host.host.env, "unwrapped", host.host.env) for host in hosts if isinstance(host, LocalHost)]
        if len(set(map(id, local))) < len(local):
            raise InputError("the factory returned the same environment twice; it should make a new one each call")
        return sampler, examiner

    def _agent(self, roles: list[Role], sampler: Sampler, config: Config) -> TeamAgent:
        torch_seed = derive_seed(config.seed, Stream.TORCH)
        device, threads = choose_device(config, sampler.team), choose_threads(config, sampler.team)
        self.enter_context(borrowing_torch(device, threads, torch_seed))
        goals = None
        if config.replay.hindsight:
            (judge,) = self.enter_context(open_envs(one_copy(config.env), self.factory)).hosts
            assert isinstance(judge, LocalHost)
            goals = GoalRules(judge.host)
        agent = TeamAgent(roles, config, goals)
        describe(agent.policies, sampler.codec.spaces, config.env, config.agent.gamma)
        name = config.env.id or "your environment"
        log.info(
            "%s on %s, with the %s learner on %s.",
            config.agent.algorithm.upper(),
            name,
            agent.learner.name,
            agent.device,
        )
        if not agent.team.solo:
            log.info("Policies: %s.", ", ".join(f"{a} -> {policy}" for a, policy in mapping_of(roles).items()))
        return agent

    def _open_folder(self, run: Run, is_new: bool) -> Run:
        """config.yaml comes after the first state, so that any folder with one can be resumed."""
        self.enter_context(run.stop)
        with _naming_the_run(run.folder):
            run.vault.delete_newer()
            if is_new:
                run.vault.save(run.state_dict(), run.agent.replay)
            layout.write_manifest(run.folder, run.setup["policies"])
            yaml_dump(run.config, run.folder / layout.CONFIG)
            run.checkpoints.roll_back()
            run.metrics.flush()
            if run.config.tensorboard:
                board = TensorBoard(run.folder, run.agent.steps)
                self.callback(board.close)
                run.row_listeners.append(board.add)
        return run


def _fresh_roles(sampler: Sampler, config: Config) -> list[Role]:
    mapping = deal_policies(sampler.team, config.multi_agent.policies)
    return cast_roles(sampler.team, mapping, config.multi_agent.critic == "central")


def _stored_roles(setup: dict[str, Any], sampler: Sampler, config: Config) -> list[Role]:
    if (team := plain(asdict(sampler.team))) != setup["team"]:
        raise InputError(f"the environment is not the one that the run began on: it has {team}, not {setup['team']}")
    return cast_roles(sampler.team, setup["policies"], config.multi_agent.critic == "central", setup["ids"])


def _fit_weights(saved: SavedTeam, sampler: Sampler, config: Config) -> tuple[list[Role], Config]:
    saved.check_trust(config)
    central = config.multi_agent.critic == "central" and not sampler.team.solo
    roles = [replace(role, central=central) for role in saved.roles(sampler.team)]
    saved.check_fit(roles)
    saved.warn_about_bounds(sampler.codec.spaces)
    log.info("Starting from %s%s.", saved.first.path, "" if saved.critics else ", with a fresh critic")
    return roles, saved.adopt_architecture(config, roles)


def _setup(agent: TeamAgent) -> dict[str, Any]:
    roles = [policy.role for policy in agent.policies]
    arithmetic = {"learner": agent.learner.name, "device": agent.device.type, "processor": platform.machine()}
    if agent.learner.name == "torch":
        arithmetic["threads"] = str(torch.get_num_threads())
    return {
        "config": plain(agent.config),
        "team": plain(asdict(agent.team)),
        "policies": mapping_of(roles),
        "ids": {role.name: role.ids for role in roles},
        "arithmetic": arithmetic | layout.library_versions(),
    }


@contextmanager
def _naming_the_run(folder: Path) -> Iterator[None]:
    """Failures say which run they ended, and a full disk is one of them."""
    try:
        yield
    except RunError as error:
        error.directory = folder
        raise
    except OSError as error:
        failure = RunError(f"cannot write {error.filename or folder}: {error.strerror or error}")
        failure.directory = folder
        raise failure from None
