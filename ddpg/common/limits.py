"""The limits on what is read from files. docs/limits.md states each, and input past one is refused before any work."""

from ddpg.errors import InputError

CONFIG_CHARACTERS = 1_000_000  # also once its aliases are expanded
TWIN_BYTES = 100_000_000
FILE_BYTES = 2_000_000_000  # of any other file that is read whole: a table, weights or scores

DEPTH = 32  # of a config, of what describes weights or a data set, and of the groups in an HDF5 file

LINE_CHARACTERS = 1_000_000  # of a table
HEADER_CHARACTERS = 100_000
HEAD_LINES = 200  # within which a table's header must lie
JSON_LINE_BYTES = 200_000_000  # of RLlib's, which holds a whole batch; RLlib begins a new file at 64 MB

UNPACKED_BYTES = 200_000_000  # to which any file may unpack
EXPANSION = 100  # times its own size, to which a larger one may
SHEET_BYTES = 500_000_000  # of a spreadsheet, unpacked
SHEET_CELLS = 20_000_000  # up to a sheet's last row and last column that hold anything

LOG_ROWS = 2_000_000  # of each source of `identify`, before and after resampling
SCORES = 10_000_000
SPACE_NUMBERS = 10_000_000  # in all the spaces that a file states; a colour picture in full HD has 6.2 million


def most_unpacked(packed: int) -> int:
    """The bytes to which so many packed ones may expand."""
    return max(UNPACKED_BYTES, EXPANSION * packed)


def require_within(limit: int, amount: float, things: str, where: object, way_out: str = "") -> None:
    """Refuse an `amount` of `things` that passes the limit, as in `log.csv: has 9 rows, past the limit of 8`."""
    if amount > limit:
        raise InputError(f"{where}: has {amount:,.0f} {things}, past the limit of {limit:,}; {way_out}".rstrip("; "))
