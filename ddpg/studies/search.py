"""Tuning with Optuna.

A trial trains in rungs, each an exact resume of the one before, and may be pruned between them. Trials go in
waves of a fixed size. So the search needs no line back from the workers, and their number does not change it.
"""

import json
import logging
import math
import sqlite3
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ConfigDict, ValidationError

from ddpg import upgrades
from ddpg.common.files import PathLike
from ddpg.common.imports import import_module
from ddpg.config import Config, FrozenConfig
from ddpg.config.schema import LIMITS, PositiveCount, fold, settings
from ddpg.config.yaml_files import load_cfg, plain
from ddpg.errors import InputError, RunError, suggestion
from ddpg.evaluation import ranking
from ddpg.studies.jobs import Job, JobReport, outcomes_in
from ddpg.studies.parcels import Parcel
from ddpg.studies.plan import as_stored, continuing
from ddpg.studies.request import Request
from ddpg.studies.variants import config_of

log = logging.getLogger("ddpg")

DATABASE = "search.db"
RUNGS = (0.25, 0.5, 1.0)
_FAILING = 1e30  # below any return
FIRST_SEED = 1_000_000  # trials keep clear of the seeds that confirm the winner


class Range(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)
    low: int | float
    high: int | float
    log: bool = False


class Limits(BaseModel):
    trials: PositiveCount = 20
    at_once: PositiveCount = 4


class Search:
    def __init__(self, file: PathLike, request: Request) -> None:
        self.optuna: Any = import_module("optuna", "--search")
        self.optuna.logging.set_verbosity(self.optuna.logging.ERROR)
        self.config_with = partial(
            config_of, request, request.configs[0], next(iter(request.tasks), None), origin=str(file)
        )
        self.base = self.config_with({})
        content = {fold(str(key)) if "." not in str(key) else key: value for key, value in load_cfg(file).items()}
        try:
            self.limits = Limits(**{key: content.pop(key) for key in ("trials", "at_once") if key in content})
            self.space = dict(_ranges(content.pop("space", None) or {}) | _ranges(content))
        except ValidationError as error:
            mistake = error.errors()[0]
            raise InputError(f"{file}: {mistake['loc'][0]}: {mistake['msg']}; see docs/studies.md") from None
        if not self.space or self.base.env.id is None:
            raise InputError(f"{file}: a search needs an environment, and keys with a range or a list of choices")
        for key, options in self.space.items():
            if isinstance(options, Range) and not (options.low < options.high and (options.low > 0 or not options.log)):
                raise InputError(f"{file}: {key} needs low below high, and above 0 for a log scale")
            hint = suggestion(key, Limits.model_fields)
            if not options or not isinstance(options, Range | list) or key == "seed":
                raise InputError(f"{file}: {key} should be a setting other than the seed, with a range or a list{hint}")
        # Each extreme and choice is tried beside the others' first, as some settings are valid only together.
        values = {key: [own.low, own.high] if isinstance(own, Range) else own for key, own in self.space.items()}
        for key, value in ((key, value) for key, own in values.items() for value in own):
            self.config_with({name: own[0] for name, own in values.items()} | {key: value})

    def run(self, study: Path, run_jobs: Callable[[list[Job]], Iterable[tuple[Job, JobReport]]]) -> FrozenConfig:
        """Finish the trials that are missing, and return the best one's config."""
        optuna = self.optuna
        states = self.optuna.trial.TrialState
        storage = optuna.storages.RDBStorage(
            "sqlite://", engine_kwargs={"creator": lambda: sqlite3.connect(study / DATABASE)}
        )
        pruner = optuna.pruners.MedianPruner(n_startup_trials=self.limits.at_once)
        tuning = optuna.create_study(
            storage=storage, study_name="ddpg", direction="maximize", pruner=pruner, load_if_exists=True
        )
        self._check_same(study, tuning)
        id_of = partial(storage.get_trial_id_from_study_id_trial_number, storage.get_study_id_from_name("ddpg"))
        self._fresh_trial = lambda number: optuna.Trial(tuning, id_of(number))
        while True:
            wave = [self._fresh_trial(trial.number) for trial in tuning.get_trials(states=[states.RUNNING])]
            count = len(tuning.get_trials(deepcopy=False))
            if not wave:
                tuning.sampler = optuna.samplers.TPESampler(seed=(self.base.seed + count) % 2**32, n_startup_trials=8)
                wave = [tuning.ask() for _ in range(min(self.limits.at_once, self.limits.trials - count))]
            if not wave:
                break
            self._run_wave(study, tuning, wave, run_jobs)
        if not tuning.get_trials(states=[states.COMPLETE]):
            raise RunError(f"every trial failed; the first with: {tuning.trials[0].user_attrs.get('error')}")
        best = tuning.best_trial
        worth = f"a return of {best.value:.1f}" if best.value > -_FAILING else "failures in some episodes"
        log.info("Trial %s won, with %s and %s.", best.number, best.user_attrs["values"], worth)
        return self.config_with(best.user_attrs["values"])

    def _check_same(self, study: Path, tuning: Any) -> None:
        if "base" not in tuning.user_attrs:
            tuning.set_user_attr("space", plain(self.space))
            tuning.set_user_attr("base", as_stored(self.base))
        _, changes = continuing(upgrades.study_config(tuning.user_attrs["base"]), self.base)
        if changes or tuning.user_attrs["space"] != plain(self.space):
            raise InputError(f"{study}: holds a search with other settings or ranges; choose another --out")

    def _run_wave(self, study: Path, tuning: Any, wave: list[Any], run_jobs: Any) -> None:
        states = self.optuna.trial.TrialState
        configs: dict[int, FrozenConfig] = {}

        def fail(trial: Any, error: str) -> None:
            trial.set_user_attr("error", error)
            tuning.tell(trial, state=states.FAIL)
            configs.pop(trial.number, None)

        for trial in wave:
            trial.set_user_attr("values", values := {key: _suggest(trial, key, own) for key, own in self.space.items()})
            try:
                configs[trial.number] = self.config_with(values)
            except InputError as error:
                fail(trial, str(error))
        for rung, share in enumerate(RUNGS):
            reported = {trial.number: trial.intermediate_values for trial in tuning.get_trials(states=[states.RUNNING])}
            jobs = [_job(study, n, config, share) for n, config in configs.items() if rung not in reported[n]]
            for job, report in run_jobs(jobs):
                trial = next(trial for trial in wave if trial.number == job.worker_index - FIRST_SEED)
                if report.result is None:
                    fail(trial, report.error)
                else:
                    trial.report(reported[trial.number].setdefault(rung, _objective(report.result)), rung)
            for trial in (trial for trial in wave if trial.number in configs):
                if share == 1:
                    tuning.tell(trial, reported[trial.number][rung])
                elif rung == max(reported[trial.number]) and self._fresh_trial(trial.number).should_prune():
                    tuning.tell(trial, state=states.PRUNED)
                    del configs[trial.number]


def _ranges(tree: dict[Any, Any], prefix: str = "") -> dict[str, Any]:
    found: dict[str, Any] = {}
    for key, value in tree.items() if isinstance(tree, dict) else ():
        names = {fold(str(name)) for name in value} if isinstance(value, dict) else set()
        if names & {"low", "high"}:
            found[f"{prefix}{key}"] = Range(**{fold(str(name)): item for name, item in value.items()})
        elif names == {"choices"}:
            found[f"{prefix}{key}"] = next(iter(value.values()))
        else:
            found |= _ranges(value, f"{prefix}{key}.") if names else {f"{prefix}{key}": value}
    return found


def _suggest(trial: Any, key: str, options: Range | list[Any]) -> Any:
    if isinstance(options, list):  # Optuna stores only scalars, and a choice may be a list of widths
        return json.loads(trial.suggest_categorical(key, [json.dumps(option) for option in options]))
    if _is_count(key) or (fold(key) not in settings(Config()) and isinstance(options.low + options.high, int)):
        return trial.suggest_int(key, int(options.low), int(options.high), log=options.log)
    return trial.suggest_float(key, options.low, options.high, log=options.log)


def _is_count(key: str) -> bool:
    """Whether a setting takes only whole numbers."""
    schema = Config.model_json_schema()
    (section, _, name) = fold(key).partition(".")
    field = schema["properties"].get(section, {})
    if "$ref" in field:
        field = schema["$defs"][field["$ref"].rpartition("/")[2]]["properties"].get(name, {})
    return any(option.get("type") == "integer" for option in field.get("anyOf", [field]))


def _objective(result: dict[str, Any]) -> float:
    """A run's standing as one number in the same order, which is all that Optuna's sampler and pruner use."""
    outcomes = outcomes_in(result, "best")
    safe_share, merit = ranking.standing(outcomes, ranking.longest(outcomes))
    return merit if safe_share == 1 else -_FAILING * (3 - safe_share - 1e-9 * math.asinh(merit))


def _job(study: Path, number: int, config: FrozenConfig, share: float) -> Job:
    """Trains trial `number` to this `share` of its limits."""
    changes: dict[str, float] = {"seed": FIRST_SEED + number}
    for limit in LIMITS:
        if value := getattr(config.training, limit):
            changes[f"training.{limit}"] = value * share if limit == "minutes" else max(1, round(value * share))
    folder = study / "trials" / f"trial_{number}"
    episodes = config.evaluation.episodes
    return Job(config.changed(changes), folder, FIRST_SEED + number, episodes, Parcel.of(config), policies=("best",))
