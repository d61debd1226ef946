"""One run of a study, as a worker does it. The same function serves the local pool and a cluster."""

import io
import json
import logging
import shutil
import sys
import tempfile
import threading
import zipfile
from dataclasses import dataclass, field, replace
from logging.handlers import BufferingHandler
from pathlib import Path
from typing import Any, NamedTuple

from ddpg.common.files import write_atomically
from ddpg.common.seeds import UNSEEN_SEED
from ddpg.config import FrozenConfig, load_config
from ddpg.config.schema import is_import_path
from ddpg.envs.ends import Outcome
from ddpg.errors import InputError, RunError, summarize
from ddpg.runs import folder as layout
from ddpg.runs.references import named_modules
from ddpg.runs.study_index import RESULT
from ddpg.studies.parcels import Parcel

_PATHS = ("best_actor", "best_critic", "last_actor", "last_critic")
_RECORDING = "recording"
ONE_AT_A_TIME = threading.Lock()  # a run borrows torch's process-wide settings, and Dask workers may have threads


class PolicyFields(NamedTuple):
    """Where a result has a policy's file, and how that did on unseen episodes."""

    actor: str
    mean_return: str
    failures: str
    outcomes: str


POLICIES = {
    "best": PolicyFields("best_actor", "unseen_return", "failures", "outcomes"),
    "last": PolicyFields("last_actor", "last_unseen_return", "last_failures", "last_outcomes"),
}


@dataclass(frozen=True)
class Job:
    config: FrozenConfig
    folder: Path
    worker_index: int
    episodes: int  # the unseen ones that each of its policies is judged on
    parcel: Parcel = field(default_factory=Parcel)
    policies: tuple[str, ...] = tuple(POLICIES)  # to judge
    trained: dict[str, Any] | None = None  # the result of a run that only has to be judged
    archive_bytes: bytes | None = None  # for a worker without our file system: the folder so far, zipped

    @property
    def runs_users_code(self) -> bool:
        return bool(named_modules(self.config) or self.parcel.pickled)


@dataclass(frozen=True)
class JobReport:
    result: dict[str, Any] | None = None
    error: str | None = None
    notes: tuple[str, ...] = ()
    archive_bytes: bytes | None = None


def run_job(job: Job) -> JobReport:
    with ONE_AT_A_TIME:
        if job.archive_bytes is None:
            return _attempt(job)
        with tempfile.TemporaryDirectory(prefix="ddpg-") as scratch:
            folder = Path(scratch, job.folder.name)
            config = job.config
            _unpack(job.archive_bytes, folder)
            if _recording_folder(job):
                config = config.changed({"data.output": str(folder / _RECORDING)})
            return replace(_attempt(replace(job, folder=folder, config=config)), archive_bytes=_pack(folder))


def with_archive(job: Job) -> Job:
    return replace(job, archive_bytes=_pack(job.folder))


def store_report(job: Job, report: JobReport) -> None:
    """Unpack what came back, and mark the run as finished last of all."""
    if report.archive_bytes is not None:
        arriving = job.folder.with_name(f".{job.folder.name}.arriving")
        shutil.rmtree(arriving, ignore_errors=True)
        _unpack(report.archive_bytes, arriving)
        files = (file for file in arriving.rglob("*") if file.is_file())
        for file in sorted(files, key=lambda file: file.name == layout.CONFIG):
            target = _home_of(file.relative_to(arriving), job, is_finished=report.result is not None)
            target.parent.mkdir(parents=True, exist_ok=True)
            shutil.move(file, target)
        shutil.rmtree(arriving)
    if report.result is not None:
        write_atomically(job.folder / RESULT, json.dumps(report.result).encode(), durable=True)


def _home_of(file: Path, job: Job, is_finished: bool) -> Path:
    """Of a file in a job's archive. A recording leaves the run's folder once it is whole."""
    recordings = _recording_folder(job)
    if recordings and is_finished and file.parts[0] == _RECORDING:
        return recordings / file.relative_to(_RECORDING)
    return job.folder / file


def unjudged_policies(job: Job, result: dict[str, Any]) -> list[str]:
    """Those that have yet to play the job's episodes. One that cannot be played has an empty list of outcomes."""

    def is_judged(policy: str) -> bool:
        outcomes = result.get(POLICIES[policy].outcomes)
        return outcomes is not None and len(outcomes) in (0, job.episodes)

    return [policy for policy in job.policies if not is_judged(policy)]


def outcomes_in(result: dict[str, Any], policy: str) -> list[Outcome]:
    """Of a run's `best` or `last` policy on unseen episodes. Empty if that was not played."""
    return [Outcome.read(fields) for fields in result.get(POLICIES[policy].outcomes, ())]


def with_paths(result: dict[str, Any], folder: Path) -> dict[str, Any]:
    """A stored result as train's JSON has it."""
    hidden = [fields.outcomes for fields in POLICIES.values()]
    shown = {name: value for name, value in result.items() if name not in hidden}
    return {"directory": folder} | shown | {name: folder / result[name] for name in _PATHS}


def _attempt(job: Job) -> JobReport:
    log = logging.getLogger("ddpg")
    handler = BufferingHandler(sys.maxsize)
    handler.setLevel(logging.WARNING)
    log.addHandler(handler)
    try:
        job.parcel.unpack()
        result = job.trained or _train(job)
        for policy in unjudged_policies(job, result):
            result = _judged(job, result, policy)
        return JobReport(result, notes=tuple(record.getMessage() for record in handler.buffer))
    except Exception as error:
        return JobReport(error=str(error) if isinstance(error, InputError | RunError) else summarize(error))
    finally:
        log.removeHandler(handler)


def _train(job: Job) -> dict[str, Any]:
    from ddpg.training.launch import Launch

    with Launch(worker_index=job.worker_index) as launch:
        has_begun = (job.folder / layout.CONFIG).exists()
        run = launch.resume(job.folder, job.config) if has_begun else launch.start(job.config, job.folder)
        result = launch.train(run)
    fields = result.fields() | {name: getattr(result, name).relative_to(job.folder).as_posix() for name in _PATHS}
    del fields["directory"]
    return fields | {"seed": job.config.seed}


def _judged(job: Job, result: dict[str, Any], policy: str) -> dict[str, Any]:
    """The result, with how a policy does on the job's episodes. A return that it has for just those stands."""
    played = _play(job, result, policy)
    is_of_other_episodes = POLICIES[policy].outcomes in result or job.episodes != job.config.evaluation.episodes
    return result | played if is_of_other_episodes else played | result


def _play(job: Job, result: dict[str, Any], policy: str) -> dict[str, Any]:
    """Play a policy on unseen episodes, and give the fields that `POLICIES` names."""
    from ddpg.evaluation.evaluating import evaluate

    fields = POLICIES[policy]
    actor = job.folder / result[fields.actor]
    # On a rig the last policy may be one that was rejected as unsafe. And a user may have deleted it to save space.
    is_left_out = policy == "last" and (job.config.env.exclusive or not actor.exists())
    if is_left_out or not job.config.env.id:
        return {fields.mean_return: None, fields.failures: None, fields.outcomes: []}
    played = evaluate(actor, config=load_config(job.folder), episodes=job.episodes, seed=UNSEEN_SEED)
    outcomes = [outcome._asdict() for outcome in played.outcomes]
    return {fields.mean_return: played.mean_return, fields.failures: played.failures, fields.outcomes: outcomes}


def _recording_folder(job: Job) -> Path | None:
    output = job.config.data.output
    return Path(output) if output and not is_import_path(output) else None


def _pack(folder: Path) -> bytes:
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for file in folder.rglob("*"):
            if file.is_file():
                archive.write(file, file.relative_to(folder))
    return buffer.getvalue()


def _unpack(archive_bytes: bytes, folder: Path) -> None:
    folder.mkdir(parents=True)
    with zipfile.ZipFile(io.BytesIO(archive_bytes)) as archive:
        archive.extractall(folder)  # zipfile keeps every name inside the folder
