"""A spreadsheet's largest sheet as text."""

import logging
import re
import zipfile
from functools import reduce
from typing import IO

from ddpg.common import limits
from ddpg.common.files import PathLike, as_path
from ddpg.common.formats import identify
from ddpg.errors import DamagedFileError, InputError, summarize

log = logging.getLogger("ddpg")

_FILLED_CELL = re.compile(rb'<(?:\w+:)?c (?:[^<>]* )?r="([A-Z]+)([0-9]+)"[^<>]*>\s*<(?:\w+:)?(?:v|is|f)\b')
_BLOCK_BYTES = 1_000_000
_OVERLAP_BYTES = 1000  # so that no cell is missed where two blocks meet


def is_spreadsheet(file: PathLike) -> bool:
    found = identify(file)
    return found is not None and found.key == "excel"


def sheet_text(file: PathLike) -> str:
    """The largest sheet, with tabs between its cells."""
    import pandas  # training and --help do not wait for it

    try:
        _check_size(file)
        sheets = pandas.read_excel(as_path(file), None, header=None, dtype=object, na_filter=False, engine="calamine")
        name = max(sheets, key=lambda name: sheets[name].size)
    except InputError:
        raise
    except Exception as error:
        raise DamagedFileError(f"{file}: cannot be read as a spreadsheet ({summarize(error):.200})") from None
    if sum(not sheet.empty for sheet in sheets.values()) > 1:
        log.warning("%s: only its largest sheet is read, %s.", file, name)
    sheet = sheets[name].loc[:, (sheets[name] != "").any().cummax()]  # from its first column that is filled
    return str(sheet.to_csv(sep="\t", header=False, index=False))


def _check_size(file: PathLike) -> None:
    """calamine makes room for every cell up to the farthest, and ends the process if there is none."""
    with zipfile.ZipFile(as_path(file)) as archive:
        unpacked = sum(member.file_size for member in archive.infolist())
        limits.require_within(limits.SHEET_BYTES, unpacked, "bytes once it is unpacked", file, "save it as CSV")
        for name in filter(lambda name: name.startswith("xl/worksheets/"), archive.namelist()):
            with archive.open(name) as sheet:
                letters, row = _far_corner(sheet)
            columns = reduce(lambda number, letter: 26 * number + letter - ord("A") + 1, letters, 0)
            cells = f"cells from A1 to {letters.decode()}{row}"
            limits.require_within(limits.SHEET_CELLS, columns * row, cells, file, "delete any that lie far out")


def _far_corner(sheet: IO[bytes]) -> tuple[bytes, int]:
    """The last column and the last row that hold anything, in the XML of an .xlsx file's sheet."""
    columns = {b""}
    last_row = 0
    text = b""
    while block := sheet.read(_BLOCK_BYTES):
        text = text[-_OVERLAP_BYTES:] + block
        cells = _FILLED_CELL.findall(text)
        columns.update(letters for letters, _ in cells)
        last_row = max([last_row, *(int(row) for _, row in cells)])
    return max(columns, key=lambda letters: (len(letters), letters)), last_row
