"""Cells as people write them: decimal commas, grouped digits, dates and marks for unknown values."""

import re
from collections.abc import Iterable

import pandas as pd

from crlkit.core.errors import CrlkitError

MISSING = frozenset({"", "na", "n/a", "#n/a", "<na>", "nan", "null", "none"})
"""What stands for an unknown value among numbers. Among text, see `is_unknown`."""
SPREADSHEET_ERROR = re.compile(r"#(DIV/0!|VALUE!|REF!|NAME\?|NUM!|NULL!|SPILL!)")


def _number(point: str, grouping: str) -> re.Pattern[str]:
    whole = rf"(?:[1-9][0-9]{{0,2}}(?:[{grouping} \u00a0\u202f'][0-9]{{3}})+|[0-9]+)"
    digits = rf"(?:{whole}(?:[{point}][0-9]*)?|[{point}][0-9]+)"
    return re.compile(rf"[-+−]?(?:{digits}(?:e[-+]?[0-9]+)?|inf|infinity)", re.IGNORECASE)


NUMBER = {".": _number(".", ","), ",": _number(",", ".")}
"""The pattern of a number, for each decimal mark."""
FILE_NAME = re.compile(r"[^,;\t]+\.[a-zA-Z][a-zA-Z0-9]{2,3}")
DECORATED_NUMBER = re.compile(
    rf"(?!{FILE_NAME.pattern}$)" r"[(<>~$€£ ]*[-+−]?\d[\d.,]*(?:[-)%°]|\s*[^\W\d][\w/²³]{0,5}|\s+\S+)?"
)
"""Such as 12 kg or (3.5): read as categories, these would be scored wrongly in silence."""
_MONTH = (
    r"(?:jan(?:uary?)?|feb(?:ruary?)?|mar(?:ch)?|märz?|mrz|apr(?:il)?|ma[iy]|jun[ei]?|jul[iy]?|aug(?:ust)?"
    r"|sep(?:t|tember)?|o[ck]t(?:ober)?|nov(?:ember)?|de[cz](?:ember)?)\.?"
)
_DAY = (
    r"\d{4}([-/.] ?)\d\d?\1\d\d?\.?|\d\d?([-/.] ?)\d\d?\2(?:\d\d){1,2}|(?:19|20)\d\d(?:-W?|/)\d\d"
    r"|\d\d?/(?:19|20)\d\d|\d{8}(?=[T_ ]\d)|\d{4}年\d\d?月\d\d?日"
    rf"|(?:\d{{1,4}}(?:st|nd|rd|th|\.)?[-/ ]?)?{_MONTH}[-/, ]*\d{{1,4}}(?:st|nd|rd|th)?(?:[-/, ]+\d{{2,4}})?"
    rf"|\d\d?\.?[-/ ]{_MONTH}"
)
DATE = re.compile(
    rf"(?:[a-z]{{3,9}},? )?(?:{_DAY})(?:[T_, ]+\d.*)?|\d\d?:\d\d:\d\d(?:\.\d+)?(?: ?[ap]m)?", re.IGNORECASE
)
"""A date or a time. It is never parsed, so the order of day and month does not matter."""


def is_unknown(text: str) -> bool:
    """Whether a cell of a text column is empty in effect. `None` may be a treatment, and `Na` is sodium."""
    return text.lower() in (MISSING - {"none"}) | {"?", "n.a.", "#na"} and text not in ("Na", "Nan")


def is_number(text: str) -> bool:
    return any(pattern.fullmatch(text) for pattern in NUMBER.values())


def place(table: pd.DataFrame, row: object, column: object) -> str:
    """Where the user finds a cell. `row` is a label of the table's index."""
    if not table.attrs.get("header", True) and str(column).isdigit():
        return f"{table.attrs['source']}, row {row}, column {int(str(column)) + 1}"
    return f"{table.attrs.get('source', 'The table')}, row {row}, column {column!r}"


def decimal_mark(cells: Iterable[str], separator: str = ",") -> str | None:
    """The mark that most cells demand, if any does. 1,5 demands the comma, while 1,500 fits either."""
    votes = dict.fromkeys(NUMBER, 0)
    commas = False
    for cell in cells:
        fitting = [mark for mark, pattern in NUMBER.items() if pattern.fullmatch(cell)]
        commas |= bool(fitting) and "," in cell
        if len(fitting) == 1:
            votes[fitting[0]] += 1
    if any(votes.values()):
        return (
            "," if votes[","] > votes["."] and separator != "," else "." if votes["."] >= votes[","] else None
        )
    return "," if commas and separator == ";" else None


def typed(table: pd.DataFrame, name: str, decimal: str | None) -> pd.Series:
    """A column as numbers if every cell is one. Otherwise it stays text, with its numbers in plain form."""
    column = table[name]
    if column.dtype.kind == "O":
        column = _plain(table, name, decimal)
        known = column[column.notna() & ~column.str.lower().isin(MISSING)]
        if known.empty or not all(map(NUMBER["."].fullmatch, known)) or known.str.match(r"0\d+$").any():
            return column if column.notna().any() else column.astype(float)
        column = known.map(lambda cell: int(cell) if cell.isdigit() else float(cell)).reindex(column.index)
    # An empty row makes pandas read whole numbers as floats.
    if column.dtype.kind == "f" and ((column.abs() < 2**53) & (column == column.round())).all():
        return column.astype("int64")
    return column


def _plain(table: pd.DataFrame, name: str, decimal: str | None) -> pd.Series:
    """Rewrite the numbers of a text column with a decimal point and without grouping."""
    column = table[name].astype("string").astype(object).where(table[name].notna())
    numbers = [cell for cell in column.dropna().unique() if is_number(cell)]
    mark = decimal_mark(numbers, "\t")
    doubtful = [cell for cell in numbers if {".": ",", ",": "."}.get(decimal or "", ",") in cell]
    if mark is None and doubtful:
        raise CrlkitError(
            f"{place(table, column.eq(doubtful[0]).idxmax(), name)} holds {doubtful[0]!r}, which may have "
            "decimals or thousands. Save the numbers with a decimal point and without thousands separators."
        )
    mark = mark or decimal or "."
    if cell := next((cell for cell in numbers if not NUMBER[mark].fullmatch(cell)), None):
        raise CrlkitError(
            f"{place(table, column.eq(cell).idxmax(), name)} holds {cell!r}, but other numbers in the column "
            f"have the decimal mark {mark!r}. Use one mark throughout."
        )
    spelling = str.maketrans({**dict.fromkeys(".,' \u00a0\u202f"), mark: ".", "−": "-"})
    plain = {cell: cell.translate(spelling) for cell in numbers}
    return column.map(lambda cell: plain.get(cell, cell), "ignore").astype(object)
