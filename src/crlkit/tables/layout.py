"""Find the separator, the header and the first row of data in the opening lines of a table."""

import csv
from collections import Counter
from pathlib import Path

from crlkit.core.errors import CrlkitError
from crlkit.tables.cells import DECORATED_NUMBER, FILE_NAME, MISSING, is_number

Rows = list[list[str]]


def split_cells(lines: list[str]) -> tuple[str, Rows]:
    """The separator that cuts the most lines into the same number of cells, and those cells."""

    def cells(separator: str) -> Rows:
        rows = csv.reader(lines, delimiter=separator, skipinitialspace=True)
        return [[cell.strip() for cell in row] for row in rows]

    def agreement(separator: str) -> int:
        rows = [row for row in cells(separator) if any(row)]
        if separator == " ":  # as numpy.savetxt writes; spaces within text separate nothing
            rows = [row for row in rows if FILE_NAME.fullmatch(row[0]) or all(map(_is_plain_number, row))]
        count = max(Counter(len(row) for row in rows if len(row) > 1).values(), default=0)
        return count if 2 * count > sum(bool(line.strip()) for line in lines[-20:]) or count > 1 else 0

    separator = max("\t;, ", key=agreement)
    separator = separator if agreement(separator) else ","
    return separator, cells(separator)


def _is_plain_number(cell: str) -> bool:
    return not cell or (is_number(cell) and "," not in cell)


def find_start(head: Rows, file: Path) -> tuple[int, list[str] | None]:
    """The first row of data, and the header if there is one. Titles and notes above them are passed over."""
    rows = {number: row for number, row in enumerate(head) if any(row)}
    # The later rows are surely data, so they tell which columns are used and which hold numbers.
    later = list(rows.values())[len(rows) // 2 :]
    columns: dict[int, list[str]] = {}
    for row in later:
        for column, cell in enumerate(row):
            if cell.lower() not in MISSING:
                columns.setdefault(column, []).append(cell)
    numeric = {column for column, cells in columns.items() if 2 * sum(map(is_number, cells)) > len(cells)}
    dense = sum(2 * len(cells) > len(later) for cells in columns.values())

    def filled(row: list[str]) -> int:
        return sum(map(bool, row)) + (len(row) > 1 and not row[0])  # pandas leaves the first name empty

    def is_header(number: int) -> bool:
        row = rows.get(number, [])
        if not numeric:  # among text, only a header's cells never come again
            below = (other for position, other in rows.items() if position > number)
            return not any(a == b != "" for other in below for a, b in zip(row, other, strict=False))
        cells = [cell for column, cell in enumerate(row) if column in numeric and cell.lower() not in MISSING]
        numbers = [cell for cell in cells if is_number(cell)]
        if len(numbers) < len(cells):
            mistyped = any(DECORATED_NUMBER.fullmatch(cell) and "." in cell for cell in cells)
            return all(cell.isdigit() for cell in numbers) and not mistyped
        # pandas names columns 0, 1, 2, ...; a short row of such numbers could be data too.
        if not numbers or numbers != [str(position) for position in range(len(numbers))]:
            return False
        fractions = any(not cell.lstrip("-").isdigit() for column in numeric for cell in columns[column])
        return len(numbers) > 3 or not row[0] or (len(numbers) > 1 and fractions)

    full = [number for number, row in rows.items() if filled(row) >= dense] or list(rows)
    # Details of an export can look like data in a narrow table, but an empty row follows them.
    after_gap = [number for number in full[1:8] if number - 1 not in rows and numeric]
    # Where most cells are empty, a title is as full as a row of data.
    complete = [number for number in full[:3] if filled(rows[number]) >= len(columns)][:1]
    for number in (*after_gap, *complete * (filled(rows[full[0]]) == 1), full[0]):
        if is_header(number):
            return number + 1, [head[number][0].removeprefix("# "), *head[number][1:]]
    if numeric and is_header(full[0] - 1) and not head[full[0] - 1][0].startswith(("#", "```", "sep=")):
        raise CrlkitError(
            f"{file}, row {full[0]} has fewer names than the rows below have cells. Name every column, put "
            "decimal commas in quotes, or leave an empty row below a title."
        )
    return next(number for number, row in rows.items() if number == full[0] or is_number(row[0])), None
