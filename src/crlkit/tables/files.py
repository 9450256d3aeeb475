"""Read tables as people save them, and write tables that are safe to open in a spreadsheet."""

import csv
import io
import json
import re
from collections import Counter
from itertools import islice
from pathlib import Path
from typing import TextIO

import numpy as np
import pandas as pd

from crlkit.core.arrays import split_key
from crlkit.core.errors import CrlkitError, unknown_name
from crlkit.core.files import replacing
from crlkit.core.progress import say
from crlkit.tables.cells import decimal_mark, is_number, place, typed
from crlkit.tables.layout import find_start, split_cells

TEXT_SUFFIXES = (".csv", ".tsv", ".tab", ".txt")
WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xls", ".ods")
JSON_SUFFIXES = (".jsonl", ".ndjson")
TABLE_SUFFIXES = (*TEXT_SUFFIXES, *WORKBOOK_SUFFIXES, *JSON_SUFFIXES, ".parquet")

HEAD_ROWS = 500
"""The layout of a file is read from this many rows."""
FORMULA = re.compile(r"'*[=+\-@\t\r]")
SUMMARY = re.compile(r"(grand )?(totals?|sum|mean):?", re.IGNORECASE)


def read_table(path: str | Path) -> pd.DataFrame:
    """A table with a type for each column. `book.xlsx:sheet` names a sheet.

    The index holds the row numbers that the user sees, `attrs["source"]` the path, and `attrs["header"]`
    whether the file named its columns; if not, they are "0", "1", .... An empty cell is NaN. A column that
    mixes numbers and text stays text: `to_variables` names the cell if the column is used.
    """
    file, sheet = split_key(path)
    suffix = file.suffix.lower()
    if not file.is_file():
        raise CrlkitError(f"There is no file {file}. Check the path.")
    if suffix not in (*TABLE_SUFFIXES, ".json"):  # Few .json files are tables, so they are not looked for.
        raise CrlkitError(f"{file} is not a table. Save it as one of {', '.join(TABLE_SUFFIXES)}.")
    try:
        if suffix == ".parquet":
            table = _flattened(pd.read_parquet(file))
        elif suffix in (*JSON_SUFFIXES, ".json"):
            table = _flattened(_json_lines(file))
        elif suffix in WORKBOOK_SUFFIXES:
            table = _parse(io.StringIO(_sheet_text(file, sheet)), file)
        else:
            with file.open(encoding="utf-8-sig") as stream:
                table = _parse(stream, file)
    except UnicodeDecodeError:
        raise CrlkitError(f'{file} is not UTF-8 text. Save it again as "CSV UTF-8" or as .xlsx.') from None
    except (ValueError, csv.Error) as error:
        raise CrlkitError(f"Cannot read {file}: {str(error).strip()}. Mend it, or save it again.") from None
    if table.empty:
        raise CrlkitError(f"{file} has no rows of data. Export it again.")
    table.attrs["source"] = str(file)
    return table


def write_table(frame: pd.DataFrame, path: str | Path) -> None:
    """Write .csv, .tsv or .parquet. Text that a spreadsheet would run gets a ' that `read_table` removes."""
    suffix = Path(path).suffix.lower()
    if suffix not in (".csv", ".tsv", ".parquet"):
        raise CrlkitError(f"Cannot write a table to {path}. End the name with .csv, .tsv or .parquet.")
    with replacing(path) as temporary:
        if suffix == ".parquet":
            frame.to_parquet(temporary, index=False)
        else:
            safe = frame.apply(lambda column: column if column.dtype.kind in "biuf" else column.map(_escape))
            safe = safe.rename(columns=_escape)
            safe.to_csv(temporary, sep="\t" if suffix == ".tsv" else ",", index=False, encoding="utf-8")


def _escape(cell: object) -> object:
    return f"'{cell}" if isinstance(cell, str) and FORMULA.match(cell) and not is_number(cell) else cell


def _unescape(text: str) -> str:
    return text[1:] if text.startswith("'") and FORMULA.match(text) else text


def _json_lines(file: Path) -> pd.DataFrame:
    text, records = file.read_text(encoding="utf-8-sig"), []
    lines = map(json.dumps, json.loads(text)) if text.lstrip().startswith("[") else text.split("\n")
    for number, line in enumerate(lines, 1):
        try:
            records += [dict(json.loads(line))] if line.strip() else []
        except (ValueError, TypeError):
            raise ValueError(f'line {number} is not one JSON object, such as {{"file": "a.png"}}') from None
    return pd.json_normalize(records)


def _flattened(table: pd.DataFrame) -> pd.DataFrame:
    """A table as a CSV file would hold it: the index in a column, and a column for each item of a list."""
    if any(table.index.names) or not table.index.equals(pd.RangeIndex(len(table))):
        names = [name or f"Unnamed: {level}" for level, name in enumerate(table.index.names)]
        table = table.rename_axis(names).reset_index(drop=bool(set(names) & set(table.columns)))
    columns = {}
    for name, cells in table.reset_index(drop=True).items():
        known = cells.dropna() if cells.dtype == object else cells[:0]
        if known.empty or not known.map(pd.api.types.is_list_like).any():
            columns[str(name)] = cells
        elif known.map(_is_flat).all() and known.map(len).nunique() == 1:
            items = pd.DataFrame(known.tolist(), known.index).reindex(cells.index)
            columns |= {f"{name}.{position}": items[position] for position in items}
        else:  # Such as boxes, of which each picture has another number.
            say(f"The column {name!r} holds nested values, and is not used.")
    table = pd.DataFrame(columns).set_axis(pd.RangeIndex(1, len(table) + 1))
    table.attrs = {"header": True}
    return table


def _is_flat(cell: object) -> bool:
    return isinstance(cell, list | np.ndarray) and all(map(np.isscalar, cell))


def _sheet_text(file: Path, name: str | None) -> str:
    """One sheet as text, so that workbooks and text files share every rule."""
    from python_calamine import CalamineError, CellError, SheetTypeEnum, load_workbook

    try:
        with load_workbook(file) as book:
            titles = [sheet.name for sheet in book.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
            sheets = {title: book.get_sheet_by_name(title, load_merged_cells=False) for title in titles}
    except CalamineError as error:
        raise ValueError(error) from None
    if name is None:
        # Notes and cover pages are far smaller than the data.
        sizes = {title: sheet.height * sheet.width for title, sheet in sheets.items()}
        largest = max(sizes.values())
        name, *others = (title for title, size in sizes.items() if 4 * size >= largest)
        if others and largest:
            raise CrlkitError(
                f"{file} has several tables ({', '.join([name, *others])}). Name one, as in {file}:{name}"
            )
    if name not in sheets:
        raise unknown_name(f"sheet of {file}", name, sheets)

    def shown(cell: object) -> object:
        if isinstance(cell, CellError):
            return cell.value
        return int(cell) if isinstance(cell, float) and cell.is_integer() else cell

    rows = sheets[name].to_python(skip_empty_area=False, preserve_errors=True)
    csv.writer(text := io.StringIO(), delimiter="\t", lineterminator="\n").writerows(
        map(shown, row) for row in rows
    )
    return text.getvalue()


def _parse(stream: TextIO, file: Path) -> pd.DataFrame:
    separator, head = split_cells(list(islice(stream, HEAD_ROWS)))
    if not any(map(any, head)):
        return pd.DataFrame()
    start, header = find_start(head, file)
    body, width = head[start:], max(map(len, head))
    decimal = decimal_mark((cell for row in body for cell in row), separator)
    # Names such as 007 would lose their zeros as numbers.
    padded = {column: str for row in body for column, cell in enumerate(row) if re.match(r"0\d", cell)}
    stream.seek(0)
    next(islice(csv.reader(stream, delimiter=separator, skipinitialspace=True), start, start), None)
    table = pd.read_csv(
        stream,
        sep=separator,
        names=range(width),
        dtype=padded,
        decimal=decimal or ".",
        skipinitialspace=True,
        skip_blank_lines=False,
        keep_default_na=False,
        na_values=[""],
        low_memory=False,
    )
    table.index += start + 1
    table.attrs = {"source": str(file), "header": header is not None}
    for column in (column for column in table if table[column].dtype.kind == "O"):
        table[column] = table[column].map(lambda cell: _unescape(str(cell).strip()) or None, "ignore")
    table = table.dropna(how="all")
    if width > 1 and table[0].dtype.kind == "O":  # comments and code fences are not rows
        table = table[~(table[0].astype(str).str.match("#|```") & table.iloc[:, 1:].isna().all(axis=1))]
    table = _named(table, header, file)
    for name in table:
        table[name] = typed(table, name, decimal)
    for name, cell in table.iloc[-1].items() if len(table) else ():
        if isinstance(cell, str) and SUMMARY.fullmatch(cell) and (table[name] == cell).sum() == 1:
            raise CrlkitError(
                f"{place(table, table.index[-1], name)} holds {cell!r}. Delete that summary row."
            )
    return table


def _named(table: pd.DataFrame, header: list[str] | None, file: Path) -> pd.DataFrame:
    names = dict(enumerate(header or ()))
    table = table[[column for column in table if names.get(column) or table[column].notna().any()]]
    if header is None:
        return table.set_axis([str(position) for position in range(table.shape[1])], axis=1)
    if column := next((column for column in table if column and not names.get(column)), None):
        raise CrlkitError(
            f"{file}, row {table[column].first_valid_index()} has a value in column {column + 1}, which has "
            "no name. Name the column; or, if a cell holds the separator, put that cell in quotes."
        )
    titles = [_unescape(names[column]) or "Unnamed: 0" for column in table]
    if title := next((title for title, count in Counter(titles).items() if count > 1), None):
        raise CrlkitError(
            f"{file} has two columns named {title!r}. Keep one header row, with distinct names."
        )
    return table.set_axis(titles, axis=1)
