"""Starting and resuming a run: everything is checked and built before a file is touched."""

import logging
import platform
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import asdict, replace
from functools import cache
from pathlib import Path
from typing import Any

import torch

from ddpg.config import Config, ConfigSource, load_config
from ddpg.config.paths import anchor_paths
from ddpg.config.schema import LIMITS, is_import_path
from ddpg.config.yaml_files import plain, yaml_dump
from ddpg.data.dataset_writer import refuse_if_recorded
from ddpg.envs.host import Factory
from ddpg.errors import InputError, RunError
from ddpg.experiment import folder as layout
from ddpg.experiment.metrics import TensorBoard
from ddpg.experiment.saved import SavedTeam
from ddpg.experiment.scores import read_scores
from ddpg.experiment.vault import Vault
from ddpg.files import PathLike, as_path, write_atomically
from ddpg.imports import import_object
from ddpg.plotting import distinct_names, draw_scores
from ddpg.probing import settle
from ddpg.team import Role, cast_roles, deal_policies, mapping_of
from ddpg.team_agent import TeamAgent
from ddpg.training.assembly import Assembly
from ddpg.training.recorder import Recorder
from ddpg.training.records import Callback, Progress, TrainResult
from ddpg.training.resuming import note_differences, require_resumable, resumed_config
from ddpg.training.run import Run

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
    """Holds what a run has open: its lock, its environments, its writers and torch's settings."""

    def __init__(self, factory: Factory | None = None, worker_index: int = 0) -> None:
        super().__init__()
        self.factory, self.worker_index = factory, worker_index

    def start(self, config: Config, out: PathLike | None, saved: SavedTeam | None = None) -> Run:
        if out is not None:
            layout.refuse_if_taken(as_path(out))
        if self.factory is not None:
            config.env.id = None
        anchor_paths(config)

        @cache
        def folder() -> Path:
            try:
                made = layout.new_folder() if out is None else as_path(out)
                self.enter_context(layout.locked(made))
            except OSError as error:
                where = out or layout.EXPERIMENTS
                raise InputError(f"{where}: cannot make the run's folder: {error.strerror}") from None
            layout.refuse_if_taken(made)  # another process may have been quicker
            return made

        parts = Assembly(config, self.factory, self, folder, self.worker_index)
        if config.data.output and is_import_path(config.data.output):
            import_object(config.data.output, "data.output")
        elif config.data.output:
            refuse_if_recorded(parts.ioctx(None))
        roles, config = _fit_weights(saved, parts) if saved else (_fresh_roles(parts), config)
        agent, feed = parts.build_agent(roles, config)
        if saved:
            saved.load_into(agent.policies)
            agent.pretrained = True
        run = Run(agent, feed, parts, Vault(folder()), _setup(agent, parts))
        run.begin()
        return self._open_folder(run, parts, is_new=True)

    def resume(self, path: PathLike | None, source: ConfigSource = None, overrides: Sequence[str] = ()) -> Run:
        folder = layout.find_run(path, resumable=True)
        require_resumable(folder)
        try:
            self.enter_context(layout.locked(folder))
        except OSError as error:
            raise InputError(f"{folder}: cannot be written to: {error.strerror}") from None
        vault = Vault(folder)
        state = vault.open_newest()
        config = resumed_config(folder, state and state["setup"]["config"], source, overrides)
        if state and state["setup"]["from_factory"] and self.factory is None:
            raise InputError(f"{folder}: was trained on a factory; resume it with ddpg.train(resume=..., env=...)")
        anchor_paths(config)
        parts = Assembly(config, self.factory, self, lambda: folder, self.worker_index)
        agent, feed = parts.build_agent(_stored_roles(state["setup"], parts) if state else _fresh_roles(parts), config)
        run = Run(agent, feed, parts, vault, _setup(agent, parts))
        if state:
            note_differences(state["setup"]["arithmetic"], run.setup["arithmetic"])
            run.load_state_dict(state)
        else:
            run.begin()
        log.info("Resuming %s at step %s.", folder, f"{agent.steps:,}")
        if run.is_finished():
            limit = next(limit for limit in LIMITS if getattr(config.training, limit) is not None)
            key = "target_return" if run.reached_target() else limit
            log.warning("This run has reached its limit; to extend it, raise that, as in --set training.%s=N.", key)
        return self._open_folder(run, parts, is_new=not state)

    def train(
        self, run: Run, callback: Callback | None = None, watch: Callable[[Progress], None] | None = None
    ) -> TrainResult:
        with _naming_the_run(run.folder):
            run.train(callback, watch)
            if run.history.scores or run.history.best_return is not None:
                figure = draw_scores([read_scores(run.folder)], distinct_names([run.folder]))
                write_atomically(run.folder / layout.FIGURE, figure)
        return run.result()

    def _open_folder(self, run: Run, parts: Assembly, is_new: bool) -> Run:
        """config.yaml comes after the first state, so that any folder with one can be resumed."""
        self.enter_context(run.stop)
        with _naming_the_run(run.folder):
            run.vault.delete_newer()
            if is_new:
                run.vault.save(run.state_dict(), run.agent.replay)
            layout.write_manifest(run.folder, run.setup["policies"])
            yaml_dump(run.config, run.folder / layout.CONFIG)
            run.checkpoints.roll_back(has_trained=run.agent.steps > 0)
            run.metrics.flush()
            if run.config.data.output:
                recorder = Recorder(parts.ioctx(run.folder), parts.codec)
                self.callback(recorder.close)
                run.episode_listeners.append(recorder.add)
            if run.config.tensorboard:
                board = TensorBoard(run.folder, run.agent.steps)
                self.callback(board.close)
                run.row_listeners.append(board.add)
        return run


def _fresh_roles(parts: Assembly) -> list[Role]:
    team, settings = parts.codec.team, parts.config.multi_agent
    return cast_roles(team, deal_policies(team, settings.policies), settings.critic == "central")


def _stored_roles(setup: dict[str, Any], parts: Assembly) -> list[Role]:
    if (team := plain(asdict(parts.codec.team))) != setup["team"]:
        raise InputError(f"the environment is not the one that the run began on: it has {team}, not {setup['team']}")
    if [recording.checksum for recording in parts.recordings] != setup["data"]:
        raise InputError("data.input cannot change in mid-run, but it does not hold the data that the run began on")
    return cast_roles(parts.codec.team, setup["policies"], parts.config.multi_agent.critic == "central", setup["ids"])


def _fit_weights(saved: SavedTeam, parts: Assembly) -> tuple[list[Role], Config]:
    config, team = parts.config, parts.codec.team
    saved.check_trust(config)
    if saved.foreign:
        settle(saved, next(iter(parts.codec.spaces.values())), parts.probe_sampler())
    roles = [
        replace(role, central=config.multi_agent.critic == "central" and not team.solo) for role in saved.roles(team)
    ]
    saved.check_fit(roles)
    saved.warn_about_bounds(parts.codec.spaces)
    has_critics = all(role.name in saved.critics for role in roles)
    log.info("Starting from %s%s.", saved.path, "" if has_critics else ", with a fresh critic")
    config = saved.adopt_architecture(config, roles)
    _adopt_policies(config, roles)
    return roles, config


def _adopt_policies(config: Config, roles: list[Role]) -> None:
    """Have `multi_agent.policies` say how these roles were dealt, where any value of it can."""
    team, stated = roles[0].team, config.multi_agent.policies
    for policies in (stated, "shared", len(roles)):
        is_possible = isinstance(policies, str) or policies <= len(team.agents)
        if is_possible and deal_policies(team, policies) == mapping_of(roles):
            if policies != stated:
                log.warning("Taking multi_agent.policies = %s from the weights.", policies)
                config.multi_agent.policies = policies
            return


def _setup(agent: TeamAgent, parts: Assembly) -> dict[str, Any]:
    roles = [policy.role for policy in agent.policies]
    arithmetic = {"learner": agent.learner.name, "device": agent.device.type, "processor": platform.machine()}
    if agent.learner.name == "torch":
        arithmetic["threads"] = str(torch.get_num_threads())
    return {
        "config": plain(agent.config),
        "team": plain(asdict(agent.team)),
        "from_factory": parts.factory is not None and parts.config.env.id is None,
        "data": [recording.checksum for recording in parts.recordings],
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
