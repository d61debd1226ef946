"""A study from start to report. Asked again, it does only what is missing."""

import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path

from ddpg.common.files import as_path
from ddpg.common.machine import usable_cores
from ddpg.config import FrozenConfig
from ddpg.config.yaml_files import yaml_dump
from ddpg.errors import InputError, RunError
from ddpg.runs import folder as layout
from ddpg.runs.study_index import Index, is_study, read_index, read_result
from ddpg.studies import plan
from ddpg.studies.aggregate import aggregate
from ddpg.studies.comparison import compare
from ddpg.studies.jobs import Job, JobReport, unjudged_policies
from ddpg.studies.parcels import Parcel
from ddpg.studies.pools import ClusterPool, LocalPool, Pool, run_jobs
from ddpg.studies.records import RunRecord
from ddpg.studies.request import MOST_RUNS, Request
from ddpg.studies.results import StudyResult
from ddpg.studies.search import Search
from ddpg.studies.variants import Entry, entries_of

log = logging.getLogger("ddpg")

WINNER = "best.yaml"
_WORKERS_ON_A_GPU = 4  # each takes memory there for torch alone
Watch = Callable[[str, int, int, int], None]  # what is running, and its jobs that are done, failed and planned


def run_study(request: Request, watch: Watch = lambda *_: None) -> StudyResult:
    entries = entries_of(request)
    configs = [entry.config for entry in entries]
    search = Search(request.search, request) if request.search else None
    study = _folder_for(request, plan.default_folder(entries, search and search.space))
    plan.check_names(configs, is_local=not request.cluster)
    try:
        with ExitStack() as stack:
            pool = stack.enter_context(closing(_open_pool(request, configs)))
            stack.enter_context(layout.locked(study))
            index = read_index(study) if is_study(study) else Index()
            plan.enter(study, index, entries)
            index.save(study)
            log.info("The study is in %s; the same command continues it.", study)
            if search:
                winner = search.run(study, lambda jobs: _watched(pool, jobs, "trials", watch))
                yaml_dump(winner.stored(), study / WINNER)
                entries.append(_entry_of_the_winner(index, winner))
                plan.enter(study, index, entries)
            records = _run_entries(study, index, entries, request.seeds, pool, watch)
            return _reported(request, study, records)
    except OSError as error:
        raise RunError(f"cannot write {error.filename or study}: {error.strerror or error}") from None


def _reported(request: Request, study: Path, records: list[RunRecord]) -> StudyResult:
    from ddpg.studies.report import write_report  # matplotlib is imported once the cores are free

    tasks = compare(records, request.target)
    best_config = study / WINNER if request.search else None
    result = StudyResult(study, best_config, records, tasks, aggregate(tasks, request.scales))
    write_report(result)
    return result


def _folder_for(request: Request, default: Path) -> Path:
    """One that is empty, or holds this study with the user's code as it is now."""
    first = study = as_path(request.out) if request.out else default
    number = 1
    while edited := plan.edited_code(study):
        if request.out:
            raise InputError(f"{study}: holds results of {', '.join(edited)} before an edit; choose another --out")
        log.warning("%s holds results of %s before an edit, so they are not used.", study, ", ".join(edited))
        number += 1
        study = first.with_name(f"{first.name}_{number}")
    is_empty = not study.exists() or (study.is_dir() and {file.name for file in study.iterdir()} <= {layout.RESUME})
    if not (is_empty or is_study(study)):
        raise InputError(f"{study}: is not empty, and holds no study; choose another --out")
    return study


def _open_pool(request: Request, configs: Sequence[FrozenConfig]) -> Pool:
    if any(config.env.exclusive for config in configs):
        if request.cluster or (request.workers or 1) > 1:
            raise InputError(
                "env.exclusive allows one copy of the plant, so a study of it has one worker and no cluster"
            )
        return LocalPool(1)
    if request.cluster:
        return ClusterPool(request.cluster, request.workers)
    cores_per_run = max(
        max(
            config.env.num_envs if config.env.vectorization == "async" else 1,
            1 if config.threads == "auto" else config.threads,
        )
        for config in configs
    )
    most = _WORKERS_ON_A_GPU if any(map(plan.may_use_gpu, configs)) else MOST_RUNS
    return LocalPool(request.workers or min(max(1, usable_cores() // cores_per_run), most))


def _entry_of_the_winner(index: Index, winner: FrozenConfig) -> Entry:
    """More trials may find another winner, which must not take over the runs that confirmed the last."""
    name = "tuned"
    number = 1
    while name in index.variants and plan.continuing(index.variants[name].config, winner)[1]:
        name = f"tuned {(number := number + 1)}"
    return Entry(name, name, winner, Parcel.of(winner))


def _run_entries(
    study: Path, index: Index, entries: Sequence[Entry], seeds: int, pool: Pool, watch: Watch
) -> list[RunRecord]:
    jobs = [plan.add_jobs(study, index, entry, seeds, plan.unseen_episodes(entries, entry.task)) for entry in entries]
    index.save(study)
    records = {
        job.folder: RunRecord(entry, job.config.seed, job.folder, read_result(job.folder))
        for entry, own in zip(entries, jobs, strict=True)
        for job in own
    }
    missing = []
    for same_seed in zip(*jobs, strict=True):  # so that the variants share the machine's good and bad moments
        for job in same_seed:
            result = records[job.folder].result
            if not result or unjudged_policies(job, result):
                missing.append(replace(job, trained=result))
    for job, report in _watched(pool, missing, "runs", watch):
        records[job.folder].result = report.result
        records[job.folder].error = report.error
    return list(records.values())


def _watched(pool: Pool, jobs: list[Job], label: str, watch: Watch) -> Iterator[tuple[Job, JobReport]]:
    failed = 0
    said = set[str]()
    if jobs:
        watch(label, 0, 0, len(jobs))
    for done, (job, report) in enumerate(run_jobs(pool, jobs), start=1):
        failed += report.result is None
        if report.result is None:
            log.warning("%s failed: %s", job.folder, report.error)
        for note in set(report.notes) - said:
            said.add(note)
            log.warning("%s: %s", job.folder, note)
        watch(label, done, failed, len(jobs))
        yield job, report
