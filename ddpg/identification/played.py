"""What a run or `record` played on a plant, as a log."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from gymnasium.spaces import Space

from ddpg.common.files import PathLike, as_path
from ddpg.common.words import count
from ddpg.config.schema import ControlConfig
from ddpg.control.boundary import Boundary
from ddpg.data import IOContext
from ddpg.data.datasets import METADATA, DatasetReader
from ddpg.data.files import naming
from ddpg.envs.spaces import ActionScale, AgentSpaces, flatten, images_of, parts_of
from ddpg.envs.task import most_change
from ddpg.envs.wrapper_notes import ClipActionNote, KeepNote, Note, RescaleActionNote, RescaleObservationNote
from ddpg.envs.wrapping import Wrapping
from ddpg.errors import InputError
from ddpg.identification.signals import Columns, Written, choose, require_few_rows
from ddpg.runs import folder as layout
from ddpg.runs.resume_store import ResumeStore
from ddpg.weights.saved import open_saved


class _Played(NamedTuple):
    """Steps at the wrapped plant. An episode of T steps has T + 1 rows, and the last has no action of its own."""

    spaces: AgentSpaces
    wrapping: Wrapping
    control: ControlConfig
    observations: np.ndarray  # (row, observation)
    actions: np.ndarray  # (row, action)
    starts: np.ndarray  # (row,): whether it is an episode's first
    findings: list[str]


def read_played(folder: PathLike, columns: Columns) -> Written:
    """The steps in a data set's or a run's folder. Its columns are the observations, and then the actions."""
    if columns.time is not None:
        raise InputError(f"{folder}: has no time column, as each of its rows is one step; give it without one")
    played = _played(as_path(folder))
    require_few_rows(len(played.starts), str(folder))
    notes = played.wrapping.notes
    lasts = np.flatnonzero(np.r_[played.starts[1:], True] & ~played.starts)
    played.actions[lasts] = played.actions[lasts - 1]
    table = np.hstack([_bare_observations(played.observations, notes), _bare_actions(played.actions, notes)])
    choices = choose(columns, [*played.spaces.observation_names, *played.spaces.action_names], str(folder))
    values = np.column_stack([choice.of(table.T) for choice in choices])
    findings = [f"Read {count(played.starts.sum(), 'episode')}, each as a segment.", *played.findings]
    if others := [note.name for note in notes if note.effect == "other"]:
        findings.append(f"The values are those outside {', '.join(others)}, whose changes cannot be undone.")
    boundary = Boundary(True, played.wrapping, played.control, wrapper_names=(), knows_wrappers=True)
    return Written(
        names=[choice.name for choice in choices],
        values=values,
        is_empty=np.zeros(values.shape, bool),
        episodes=np.cumsum(played.starts),
        step_seconds=boundary.step_seconds,
        findings=findings,
    )


def _played(folder: Path) -> _Played:
    """A run's replay comes before its recording, which lacks the episode that was under way."""
    store = ResumeStore(folder)
    if store.open_newest() and store.pieces:
        return _from_replay(folder, store)
    homes = [folder]
    if layout.has_results(folder) and (config := open_saved(folder).run_config()) and config.data.output:
        homes += [as_path(config.data.output), folder / Path(config.data.output).name]
    for file in (file for home in homes for file in (home / "data" / METADATA, home / METADATA)):
        if file.is_file():
            return _from_data_set(file)
    raise InputError(f"{folder}: holds neither a data set that record wrote, nor a run with played steps")


def _from_data_set(file: Path) -> _Played:
    reader = DatasetReader(IOContext(), [file])
    episodes = list(reader)
    if not episodes:
        raise InputError(f"{file.parent}: holds no episodes")
    note = reader.note
    _require_numbers(file.parent, not episodes[0].agents, reader.observation_space)
    with naming(str(file)):
        spaces = AgentSpaces.of(reader.observation_space, reader.action_space, f"{file}: the action space")
        observations = [_flat(spaces.observation, episode.observations) for episode in episodes]
        actions = [np.pad(_flat(reader.action_space, episode.actions), ((0, 1), (0, 0))) for episode in episodes]
    return _Played(
        spaces=spaces._replace(names=note.names),
        wrapping=Wrapping(notes=note.wrappers, step_seconds=note.step_seconds),
        control=ControlConfig(step_seconds=note.stated_step_seconds),
        observations=np.vstack(observations),
        actions=np.vstack(actions),
        starts=np.concatenate([np.arange(len(own)) == 0 for own in observations]),
        findings=[],
    )


def _flat(space: Space[object], steps: Any) -> np.ndarray:
    """(row, flat value), from an array or a dict or tuple of arrays."""
    parts = []
    for path, _, part in parts_of(space):
        values = steps
        for key in path:
            values = values[key]
        parts.append(np.array([flatten(part, value) for value in values], float))
    return np.hstack(parts)


def _from_replay(run: Path, store: ResumeStore) -> _Played:
    description = open_saved(run).description
    spaces = next(iter(description.agents.values())).spaces()
    _require_numbers(run, description.solo, spaces.observation)
    rows = store.saved_rows(("floats", "action", "age"))
    # A step on which set-points jump is marked as no step, so only the ages tell where episodes end.
    starts = np.r_[True, (np.diff(rows["age"]) != 1) | (np.diff(rows["count"]) != 1) | (np.diff(rows["lane"]) != 0)]
    actions = rows["action"]
    if description.wrapping.task.max_change:
        _limit_changes(actions, starts, most_change(description.wrapping.task, spaces.action))
    scale = ActionScale(spaces.action)
    lost = sum(store.pieces[-1]["stop"]) - len(starts)
    return _Played(
        spaces=spaces,
        wrapping=description.wrapping,
        control=description.control,
        observations=rows["floats"][:, : len(spaces.flat_offset)] + spaces.flat_offset,
        actions=np.clip(scale.middle + scale.reach * actions, scale.low, scale.high),
        starts=starts,
        findings=[f"The replay no longer holds {count(lost, 'row')} of the run."] if lost else [],
    )


def _limit_changes(actions: np.ndarray, starts: np.ndarray, most: np.ndarray) -> None:
    """The replay has what the policy asked for. The plant got it within `control.max_change`."""
    for row in np.flatnonzero(~starts):
        np.clip(actions[row], actions[row - 1] - most, actions[row - 1] + most, out=actions[row])


def _require_numbers(folder: Path, is_solo: bool, observations: Space[object]) -> None:
    if not is_solo or images_of(observations):
        raise InputError(f"{folder}: a twin is for a single agent that observes numbers, not for a team or for images")


def _bare_actions(actions: np.ndarray, notes: list[Note]) -> np.ndarray:
    """In the plant's units. A `DelayAction` stays, since it stands for the plant's own dead time."""
    for note in reversed(notes):
        if isinstance(note, RescaleActionNote):
            actions = actions * note.scale + note.shift
        elif isinstance(note, ClipActionNote):
            actions = actions.clip(note.low, note.high)
    return actions


def _bare_observations(observations: np.ndarray, notes: list[Note]) -> np.ndarray:
    """In the plant's units."""
    places = np.arange(observations.shape[1])  # inside the wrappers so far; those that a wrapper added come last
    for note in reversed(notes):
        if isinstance(note, KeepNote):
            places = np.array([note.indices[own] if own < len(note.indices) else note.size + own for own in places])
        elif isinstance(note, RescaleObservationNote):
            for column in np.flatnonzero(places < len(note.scale)):
                observations[:, column] -= note.shift[places[column]]
                observations[:, column] /= note.scale[places[column]] or 1
    return observations
