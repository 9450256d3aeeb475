"""A split that is kept beside the labels: `splits.csv`, or lists such as `train.txt` and `test.txt`."""

import re
from pathlib import Path

import pandas as pd

from crlkit.core.errors import CrlkitError
from crlkit.tables.columns import label
from crlkit.tables.files import TABLE_SUFFIXES, read_table
from crlkit.tables.roles import (
    ROLES,
    SPLIT_NAMES,
    is_bookkeeping,
    is_discrete,
    is_id_name,
    named,
    plain_name,
    split_column,
    subject_columns,
)

LIST_NAME = re.compile(rf"(?:split)?({'|'.join(SPLIT_NAMES)})(?:list|files|ids|images|split)?")
PARTITIONS = {"0": "train", "1": "validation", "2": "test"}
"""As CelebA numbers them."""


def _is_split_file(file: Path) -> bool:
    """Whether a file's name says that it holds a split, or lists the rows of one."""
    return bool(_listed_split(file) or re.search("(split|partition)s?(?![a-z])", file.stem.lower()))


def holds_only_split(table: pd.DataFrame) -> bool:
    file = Path(table.attrs["source"])
    columns = [name for name in table if not is_bookkeeping(table, name) or table[name].dtype.kind == "O"]
    return _is_split_file(file) and len(columns) <= (
        1 if _listed_split(file) else 2 + len(subject_columns(table))
    )


def split_files(labels: Path) -> list[Path]:
    """The files beside a table of labels that may hold its split."""
    if _is_split_file(labels):
        return []
    beside = sorted([*labels.parent.glob("*.*"), *labels.parent.glob("splits/*.*")])
    files = [
        f
        for f in beside
        if f.suffix.lower() in TABLE_SUFFIXES and f.name[0] not in ".~" and _is_split_file(f)
    ]
    return [file for file in files if not _listed_split(file)] or files


def with_split_beside(labels: pd.DataFrame, notes: list[str]) -> pd.DataFrame:
    """The labels with a `split` column, if they have none and files beside them give one."""
    source = Path(labels.attrs["source"])
    files = [] if split_column(labels) or not source.is_file() else split_files(source)
    found = {file: _matched(labels, _assignments(file)) for file in files}
    splits = {file: split for file, split in found.items() if split is not None}
    if unmatched := [file.name for file in files if file not in splits]:
        notes.append(f"No split was read from {', '.join(unmatched)}, which names no rows of {source.name}.")
    if not splits:
        return labels
    names = ", ".join(file.name for file in splits)
    table = pd.DataFrame(splits)
    several = table.nunique(axis=1) > 1
    if several.any():
        raise CrlkitError(
            f"{names} give row {several.idxmax()} of {source} different splits. Keep one, or give the labels "
            "a `split` column."
        )
    split = table.astype(object).bfill(axis=1).iloc[:, 0]
    if split.isna().any() and "train" in set(split.dropna()):
        if "test" in set(split.dropna()) or not all(map(_listed_split, splits)):
            raise CrlkitError(
                f"Row {split.isna().idxmax()} of {source} has no split in {names}. Add it there, or delete "
                "the row."
            )
        split = split.fillna("test")
    notes.append(f"The split is that of {names}.")
    return labels.assign(split=split.fillna("train"))


def _listed_split(file: Path) -> str | None:
    match = LIST_NAME.fullmatch(plain_name(file.stem))
    return SPLIT_NAMES[match[1]] if match else None


def _assignments(file: Path) -> pd.DataFrame:
    """A file's rows, with their `split` in a column of that name."""
    try:
        table = read_table(file)
    except CrlkitError:
        if not _listed_split(file):
            raise
        return pd.DataFrame()  # train.txt may as well be a log.
    if split := _listed_split(file):
        if table.attrs["header"]:  # A list of names has no header, though its first line may pass for one.
            first = pd.DataFrame([list(table.columns)], columns=table.columns)
            table = pd.concat([first, table.astype(object)], ignore_index=True)
        return table.assign(split=split)
    if table.shape[1] > 1 and all(plain_name(name) in SPLIT_NAMES for name in table):
        table = table.melt(var_name="split").dropna()
    column = split_column(table) or named(table, "partition") or table.columns[-1]
    names = SPLIT_NAMES | (PARTITIONS if "partition" in f"{file.stem}{column}".lower() else {})
    if plain_name(column) in ("istrain", "train", "istest", "test"):
        yes, no = ("train", "test") if "train" in column.lower() else ("test", "train")
        names = {"1": yes, "true": yes, "0": no, "false": no}
    splits = table[column].map(label).str.lower().map(names)
    if splits.isna().any():
        row = splits.isna().idxmax()
        raise CrlkitError(
            f"{file} seems to hold a split, but row {row} has {label(table[column][row])!r} in place of "
            "train, validation or test. Correct it, or move the file away."
        )
    return table.drop(columns=column).assign(split=splits)


def _matched(labels: pd.DataFrame, rows: pd.DataFrame) -> pd.Series | None:
    """Each label row's split, through the column that most of `rows` are found in: files, ids or subjects."""
    if rows.shape[1] < 2:
        return rows["split"].set_axis(labels.index) if len(rows) == len(labels) else None
    shared = [name for name in labels if plain_name(name) != "unnamed0" and not name.isdigit()]
    shared = sorted(
        (name for name in shared if is_discrete(labels[name])), key=lambda name: -labels[name].nunique()
    )
    key = named(rows, *shared)
    # A column of labels such as 0, 1, 2 must not pass for row numbers.
    telling = [
        name
        for name in labels
        if labels[name].dtype.kind == "O"
        or is_id_name(name)
        or named([name], *ROLES["file"], *ROLES["index"])
    ]
    columns = [name for name in labels if key and named([name], key)] or [*telling, *subject_columns(labels)]
    theirs = rows[key or next(name for name in rows if name != "Unnamed: 0" or rows.shape[1] == 2)].map(label)
    for spelling in (r"^\./", r"^.*/", r"^(.*/)?0*(?=.)|\.[a-z]\w{1,3}$"):

        def spelled(cells: pd.Series, spelling: str = spelling) -> pd.Series:
            return cells.str.lower().str.replace("\\", "/").str.replace(re.compile(spelling), "", regex=True)

        splits = pd.DataFrame({"key": spelled(theirs), "split": rows["split"]}).drop_duplicates()
        # Of columns that fit alike, the one with the most values names the rows.
        for name in sorted(columns, key=lambda name: -labels[name].nunique()):
            ours = spelled(labels[name].map(label))
            if 2 * splits["key"].isin(ours).sum() > min(len(splits), ours.nunique()):
                twice = splits["key"][splits["key"].duplicated()]
                if len(twice):
                    raise CrlkitError(f"{twice.iloc[0]!r} is given two splits beside the labels. Keep one.")
                return ours.map(splits.set_index("key")["split"])
    return None
