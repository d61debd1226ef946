"""Playing without noise: beside a user's controller, on changed plants, and with the critic held to what followed."""

import logging
import math
import time
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from ddpg.common.files import PathLike, as_path, figure_format, write_output
from ddpg.common.words import number
from ddpg.config import ConfigSource
from ddpg.config.schema import PID
from ddpg.data.step_table import StepTable
from ddpg.envs.stepping.adapter import Factory
from ddpg.envs.stepping.own_controller import OwnController
from ddpg.errors import InputError, RunError
from ddpg.evaluation import variants
from ddpg.evaluation.critic_check import CriticCheck
from ddpg.evaluation.evidence.reporting import Subject, check_report_path, check_report_plant, write_report
from ddpg.evaluation.evidence.traces import Recorder
from ddpg.evaluation.pid_rival import rival_controller, rival_gains, told_gains
from ddpg.evaluation.playing import ControllerPlayer, Plays, Series, play
from ddpg.evaluation.ranking import interval
from ddpg.evaluation.results import EvaluationResult, Fields, result_of
from ddpg.evaluation.runner import PolicyRunner, require_count
from ddpg.evaluation.video import Camera
from ddpg.weights.permissions import dropped_settings
from ddpg.weights.saved import SavedPolicies, open_saved

log = logging.getLogger("ddpg")


def evaluate(
    actor: PathLike | None = None,
    critic: PathLike | None = None,
    *,
    env: str | Factory | None = None,
    config: ConfigSource = None,
    episodes: int = 10,
    seed: int = 0,
    against: Any = None,
    vary: variants.Vary = None,
    trajectory: PathLike | None = None,
    report: PathLike | None = None,
) -> EvaluationResult:
    """Play trained weights without noise, and return the fields of `evaluate --json`.

    Args:
        actor: A weights file, or a run's folder for its best checkpoint. By default, the newest run.
        critic: A weights file, whose estimates are compared with the returns that follow.
        env: The plant's name, or a function that makes it. By default it is that of `config`, or else the one that
            the weights were trained on.
        config: Settings for the plant. Your own networks and wrappers are imported only if it names them, or if
            `actor` is a run's folder.
        episodes: How many to play.
        seed: Episode `i` starts from `reset(seed=seed + i)`.
        against: Your own controller, which plays the same episodes: a function, a class or its `module:name`.
            With "pid", it is a PID that is tuned on the plant.
        vary: Lists of values by `env` setting. Each combination is played too.
        trajectory: A CSV file to write every step to.
        report: An HTML file to write the evidence on a control task to. The result then has the margins too.
    """
    request = Request(open_saved(actor, critic), env, config, episodes, seed, against, trajectory, report=report)
    return request.run(vary)


class _Played(NamedTuple):
    policy: Series
    controller: Series | None
    check: CriticCheck | None

    @property
    def by_name(self) -> dict[str, Series]:
        return {"policy": self.policy} | ({"controller": self.controller} if self.controller else {})


@dataclass
class Request:
    """All that `evaluate` is asked for. `camera` films the policy's first episode, and `plot` gets a figure."""

    saved: SavedPolicies
    env: str | Factory | None
    config: ConfigSource
    episodes: int
    seed: int
    against: Any = None
    trajectory: PathLike | None = None
    changes: Mapping[str, Any] = field(default_factory=dict)
    render_mode: str | None = None
    camera: Camera | None = None
    plot: PathLike | None = None
    report: PathLike | None = None
    _table: StepTable | None = None
    _rival: OwnController | None = None  # the one that played last

    def run(self, vary: variants.Vary = None) -> EvaluationResult:
        require_count("episodes", self.episodes, 1)
        if self.trajectory and as_path(self.trajectory).suffix.lower() != ".csv":
            raise InputError(f"{self.trajectory}: a trajectory's name should end in .csv")
        if self.report is not None:
            check_report_path(self.report)
        grid = variants.read_grid(vary)
        with self._runner(self.changes, self.render_mode) as runner:
            if self.report:
                check_report_plant(runner)
            self._warn_of_dropped_settings(runner, grid)
            gains = self._take_the_pid(runner)
            self._table = StepTable(runner.sampler.codec) if self.trajectory else None
            played = self._play(runner, None if grid else {}, self.camera)
            result = result_of(runner, *played)
        if gains and result.against:
            result.against["gains"] = gains
        if not runner.settings.exclusive:
            variants.require_effect_of_each({**self.changes, **variants.constant(grid)}, self._first_checksum)
            longest = max(ending.steps for series in played.by_name.values() for ending in series.endings)
            variants.warn_of_an_unmet_limit(self.changes, longest)
        if self.report:
            subject = self._subject(runner, played)
            members = list(map(self._on_a_member, runner.plant.members))
            result = write_report(self.report, result, subject, members, self._runner)
        if grid:
            result = replace(result, variants=self._vary(grid))
        elif self.plot:
            _draw(self.plot, runner, played)
        if self._table and self.trajectory:
            self._table.save(self.trajectory)
        if self.camera:
            self.camera.save()
        return result

    def _runner(self, changes: Mapping[str, Any], render_mode: str | None = None) -> PolicyRunner:
        return PolicyRunner(self.saved, self.env, self.config, self.seed, render_mode, bool(self.trajectory), changes)

    def _subject(self, runner: PolicyRunner, played: _Played) -> Subject:
        return Subject(runner, played.policy, played.controller, self._rival, self.seed, self.changes)

    def _on_a_member(self, member: Mapping[str, Any]) -> Subject:
        with self._runner({**self.changes, **member}) as runner:
            return self._subject(runner, self._play(runner, labels=None, camera=None))

    def _take_the_pid(self, runner: PolicyRunner) -> Fields | None:
        """If `against` names it, put it there and give its gains. It meets every variant as it is, like the policy."""
        if self.saved.description.controller == PID:
            log.info("These weights hold a PID as their controller, so that is what plays as the policy.")
        if not (isinstance(self.against, str) and self.against.lower() == PID):
            return None
        gains = rival_gains(runner)
        self.against = rival_controller(gains, runner)
        return Fields(told_gains(gains, runner))

    def _warn_of_dropped_settings(self, runner: PolicyRunner, grid: list[dict[str, Any]]) -> None:
        planned = [variants.changed(runner.settings, settings) for settings in grid]  # a mistake shows at once
        dropped = []
        for settings in (runner.settings, *planned):
            dropped += dropped_settings(self.saved, settings, keeps_bounds=runner.must_keep_its_units())
        if dropped:
            log.warning("Playing without %s, which training had.", ", ".join(dict.fromkeys(dropped)))

    def _first_checksum(self, changes: Mapping[str, Any]) -> int:
        with self._runner(changes) as runner:
            for _ in runner.play(0):
                pass
            return runner.sampler.rollouts[0].checksum

    def _vary(self, grid: list[dict[str, Any]]) -> list[Fields]:
        """Play each of these settings. A plant that raises is named once the others have played."""
        found = []
        checksums = []
        errors = []
        for settings in grid:
            try:
                with self._runner({**self.changes, **settings}) as runner:
                    played = self._play(runner, settings, camera=None)
                    result = result_of(runner, *played)
            except RunError as error:
                errors.append(f"{variants.label(settings)}: {error}")
                continue
            found.append(Fields(settings=settings, **result.fields()))
            checksums.append([series.checksums for series in played.by_name.values()])
        if errors:
            rest = [f"{variants.label(one.settings)}: mean return {number(one.mean_return)}" for one in found]
            raise RunError("\n".join([*errors, *rest]))
        variants.require_effects(grid, checksums)
        if self.plot:
            from ddpg.plotting.variants import draw_variants  # matplotlib takes a while to import

            write_output(self.plot, draw_variants(found, interval, figure_format(self.plot)))
        return found

    def _play(self, runner: PolicyRunner, labels: dict[str, Any] | None, camera: Camera | None) -> _Played:
        """The policy, and then the controller. `labels` are the varied settings; with None, it writes no rows."""
        sampler = runner.sampler
        check = CriticCheck.of(self.saved, runner.roles, runner.actors)
        controller = None if self.against is None else OwnController(self.against, "--against", sampler)
        quickest = math.inf

        def series_of(name: str, player: Plays, check: CriticCheck | None, camera: Camera | None) -> Series:
            nonlocal quickest
            series = Series(sampler.team)
            for episode in range(self.episodes):
                start = time.perf_counter()
                steps = []
                recorder = Recorder(sampler) if runner.plant.task.loops else None
                for step in play(sampler, player, episode):
                    steps.append(step)
                    if recorder:
                        recorder.add(step, step.action[0])
                    if camera and not episode:
                        camera.film(sampler.envs)
                quickest = min(quickest, (time.perf_counter() - start) / len(steps))
                series.add(steps, sampler.rollouts[0])
                if recorder:
                    series.traces.append(recorder.trace())
                if check:
                    check.add(steps)
                if self._table and labels is not None:
                    self._table.add(labels | {"player": name, "episode": episode}, sampler.rollouts[0])
            return series

        played = _Played(series_of("policy", runner.new_player(), check, camera), None, check)
        if controller:
            played = played._replace(controller=series_of("controller", ControllerPlayer(controller), None, None))
            controller.warn_if_clipped()
            self._rival = controller
        _study_ends_if_safe(runner, played, quickest)
        return played


def _study_ends_if_safe(runner: PolicyRunner, played: _Played, step_seconds: float) -> None:
    """Try the plant, if its ends call for that. Random actions go only to what is surely a simulator."""
    judge = runner.sampler.judge
    is_needed = any(judge.needs_evidence(ending) for series in played.by_name.values() for ending in series.endings)
    is_simulated = runner.is_the_trained_plant or runner.plant.is_surely_simulated(step_seconds)
    if is_needed and is_simulated:
        judge.learn(runner.plant.with_settings(runner.settings).studied_ends)


def _draw(path: PathLike, runner: PolicyRunner, played: _Played) -> None:
    from ddpg.plotting.episode import draw_episode

    check = played.check
    values = (check.estimates[0], check.returns[0]) if check else None
    returns = ", ".join(f"the {name} returns {one.endings[0].score:,.4g}" for name, one in played.by_name.items())
    title = f"{runner.settings.id or 'The plant'}: in the first episode, {returns}"
    first_episodes = {name: series.steps[0] for name, series in played.by_name.items()}
    write_output(path, draw_episode(first_episodes, runner.sampler.codec, values, title, figure_format(path)))
