"""Cells of text as spreadsheets and loggers write them."""

import re

_TIDY = str.maketrans({"\u2212": "-", "\u2013": "-", " ": "", "\xa0": "", "\u202f": "", "'": "", "\u2019": ""})
_SPREADSHEET_ERROR = re.compile(r"#(N/?A|NV|#+|[A-Z/0]+[!?])", re.IGNORECASE)


def is_comment(cell: str) -> bool:
    """`#DIV/0!` in a row's first cell is a broken value, not a comment."""
    return cell.startswith("#") and not _SPREADSHEET_ERROR.fullmatch(cell)


def decimal_mark(cell: str) -> str | None:
    """The mark that a number's own spelling points to; None if it has neither."""
    marks = re.findall("[.,]", cell)
    if len(marks) > 1 and len(set(marks)) == 1:
        return ".,".replace(marks[0], "")
    return marks[-1] if marks else None


def could_be_thousands(cell: str) -> bool:
    return bool(re.fullmatch(r"[-+]?[1-9]\d{0,2}[.,]\d{3}", cell.translate(_TIDY)))


def to_number(cell: str, decimal: str) -> float:
    """The other mark may only group thousands. Raises ValueError."""
    text, thousands = cell.translate(_TIDY), ".,".replace(decimal, "")
    if thousands in text and re.fullmatch(rf"[-+]?[1-9]\d{{0,2}}(\{thousands}\d{{3}})+(\{decimal}\d*)?", text):
        text = text.replace(thousands, "")
    if thousands in text or "_" in text:
        raise ValueError(cell)
    return float(text.replace(",", "."))
