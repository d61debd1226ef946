"""The resume state on disk.

Save number N writes `replay_N.zip`, the replay's rows that are new since the save before, and then
`state_N.zip`, which holds everything else and lists the replay pieces that it rests on. No file is
changed afterwards, so a save that fails cannot harm an earlier one.
"""

import logging
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from ddpg import upgrades
from ddpg.common.files import check_format
from ddpg.errors import DamagedFileError
from ddpg.replay import Replay
from ddpg.runs.archives import read_archive, write_archive
from ddpg.runs.folder import RESUME, numbered

log = logging.getLogger("ddpg")

STATES_KEPT = 3
_STATE = "state_{}.zip"
_PIECE = "replay_{}.zip"


class ResumeStore:
    def __init__(self, run: Path) -> None:
        self.folder = run / RESUME
        self.number = -1  # of the newest save
        self.pieces: list[dict[str, Any]] = []  # each has its save's number, and each lane's start and stop
        self._oldest_pieces: dict[int, int] = {}  # by the number of the state that needs it

    def unsaved_bytes(self, replay: Replay) -> int:
        saved = sum(self.pieces[-1]["stop"]) if self.pieces else 0
        return (sum(replay.written.tolist()) - saved) * replay.row_bytes

    def save(self, state: dict[str, Any], replay: Replay) -> None:
        number = self.number + 1
        saved = np.array(self.pieces[-1]["stop"]) if self.pieces else np.zeros_like(replay.written)
        pieces = [piece for piece in self.pieces if (piece["stop"] > replay.written - replay.lane_size).any()]
        if (replay.written != saved).any():
            rows = replay.rows_since(saved)
            write_archive(self.folder / _PIECE.format(number), rows)
            pieces.append({"number": number, "start": rows["start"].tolist(), "stop": rows["stop"].tolist()})
        write_archive(self.folder / _STATE.format(number), {"format": upgrades.STATE, "pieces": pieces, "run": state})
        self.number = number
        self.pieces = pieces
        self._note_needs(number, pieces)
        self._delete_old()

    def open_newest(self) -> dict[str, Any] | None:
        """The newest whole state, or None if none was ever saved.

        If every state lacks part of its replay, the newest that can be read is better than nothing.
        """
        piece_is_whole = cache(lambda number: self._read(_PIECE, number) is not None)
        numbers = numbered(self.folder, _STATE)
        readable = {number: saved for number in numbers if (saved := self._read(_STATE, number))}
        if not readable:
            if numbers:
                raise DamagedFileError(
                    f"{self.folder}: every saved state is damaged, so the run cannot be resumed; "
                    f"start a new one from its weights with --actor {self.folder.parent}"
                )
            return None
        for number, saved in readable.items():
            check_format(self.folder / _STATE.format(number), saved.get("format"), upgrades.STATE)
            self._note_needs(number, saved["pieces"])
        whole = (n for n, saved in readable.items() if all(piece_is_whole(p["number"]) for p in saved["pieces"]))
        self.number = next(whole, max(readable))
        if self.number != numbers[0]:
            log.warning("Going back to an earlier save; what was trained after it will be trained again.")
        self.pieces = readable[self.number]["pieces"]
        return upgrades.run_state(readable[self.number])

    def fill(self, replay: Replay) -> None:
        """Put the open state's rows into an empty replay, a piece at a time."""
        for piece in self.pieces:
            try:
                replay.put_rows(read_archive(self.folder / _PIECE.format(piece["number"])))
            except DamagedFileError:
                replay.drop_rows(np.array(piece["start"]), np.array(piece["stop"]))
                log.warning(
                    "Going on without the %s steps in %s, so the run will not be bit-identical to an unbroken one.",
                    f"{sum(piece['stop']) - sum(piece['start']):,}",
                    _PIECE.format(piece["number"]),
                )

    def saved_rows(self, columns: Sequence[str]) -> dict[str, np.ndarray]:
        """These columns of the open state's replay, a lane at a time, with each row's `lane` and `count` in it."""
        parts = []
        for piece in reversed(self.pieces):
            if rows := self._read(_PIECE, piece["number"]):
                counts = list(map(np.arange, piece["start"], piece["stop"]))
                lanes = np.repeat(np.arange(len(counts)), list(map(len, counts)))
                parts.append({"lane": lanes, "count": np.concatenate(counts), **{name: rows[name] for name in columns}})
        if not parts:
            raise DamagedFileError(f"{self.folder}: every piece of its replay is damaged or missing")
        joined = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
        # A piece's last row was still open, and the next piece has it again.
        _, newest = np.unique(joined["lane"] * (joined["count"].max() + 1) + joined["count"], return_index=True)
        return {name: column[newest] for name, column in joined.items()}

    def delete_newer(self) -> None:
        """Remove what lies past the open state: saves that are damaged or were never finished."""
        for pattern in (_STATE, _PIECE):
            for number in numbered(self.folder, pattern):
                if number > self.number:
                    (self.folder / pattern.format(number)).unlink()
                    self._oldest_pieces.pop(number, None)

    def _read(self, pattern: str, number: int) -> dict[str, Any] | None:
        try:
            return read_archive(self.folder / pattern.format(number))
        except DamagedFileError as error:
            log.warning("%s; it is not used.", error)
            return None

    def _note_needs(self, number: int, pieces: list[dict[str, Any]]) -> None:
        self._oldest_pieces[number] = pieces[0]["number"] if pieces else number

    def _delete_old(self) -> None:
        kept = sorted(self._oldest_pieces)[-STATES_KEPT:]
        self._oldest_pieces = {number: self._oldest_pieces[number] for number in kept}
        for pattern, oldest in ((_STATE, kept[0]), (_PIECE, min(self._oldest_pieces.values()))):
            for number in numbered(self.folder, pattern):
                if number < oldest:
                    with suppress(PermissionError):  # it is open elsewhere, on Windows; the next save tries again
                        (self.folder / pattern.format(number)).unlink()
