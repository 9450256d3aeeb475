"""What a column means when it is not a variable. Training and scoring both go by these names and rules."""

import re
from collections.abc import Iterable

import pandas as pd

from crlkit.tables.cells import DATE, is_unknown
from crlkit.tables.columns import is_text, label
from crlkit.tables.numbers import is_counter

FRAME_NAMES = tuple(f"frame{end}" for end in ("", "id", "idx", "index", "no", "nr", "num", "number"))
ROLES = {
    "file": (
        *("file", "filename", "filepath", "path", "renderpath", "video", "videopath", "videofile"),
        *(f"{noun}{part}" for noun in ("image", "img") for part in ("", "file", "filename", "path", "name")),
    ),
    "split": ("split",),
    "instance": ("instance", "episode", "instanceid", "episodeid", "id"),
    "view": ("view", "camera", "viewid", "cameraid"),
    "environment": ("environment", "env", "environmentid", "envid"),
    "pair": ("pair",),
    "time": (*FRAME_NAMES, "time"),
    "index": ("unnamed0", "index", "indexlevel0"),
    "remark": ("note", "notes", "comment", "comments", "remark", "remarks"),
}
"""Names are compared without case, spaces and punctuation."""
SIMULATED = ("target/", "noise/", "value/", "shift/", "noise_scale/")
"""Columns with these prefixes record how a row was made."""

SPLIT_SPELLINGS = {
    "train": ("train", "training", "trainset"),
    "validation": ("validation", "val", "valid", "dev"),
    "test": ("test", "testing", "testset"),
    "intervened": ("intervened",),
}
SPLIT_NAMES = {spelling: name for name, spellings in SPLIT_SPELLINGS.items() for spelling in spellings}

_ID = "(?:id|ids|uid|uuid|no|nr|num|number|name|code|key|idx|index|identifier)"
PERSON = re.compile(
    "(?:patient|subject|subj|participant|person|individual|donor|proband|volunteer|speaker|actor|identity|mrn|ptid"
    f"|usubjid|pid|sid|eid){_ID}?|(?:pat|pt|sub|animal|mouse|rat|user|case){_ID}"
)
SPECIMEN = re.compile(
    "(?:animal|mouse|rat|user|case|sub|specimen|sample|lesion|slide|well|plant|embryo|study|scan"
    f"|child|student|series|session|recording|video|clip|sequence|trial|track){_ID}?"
)
"""These may also name classes, as `animal` does with cat and dog, so their values must look like ids."""
CLASS_WORDS = re.compile(
    "class|label|categ|type|kind|shape|colou?r|species|digit|target|texture|material|treat|condition|action"
)
SETTING_WORDS = re.compile("pose|background|light|scene|object|style|font|hue|frame|time|step|idx$")
"""`pose_id` numbers the values of a variable, where `tree_id` names a subject."""
DAY_WORDS = re.compile("day|when|time|taken|created|acquired|recorded|collected|visit|born|birth|dob|dat")
MOST_LEVELS = 1000


def plain_name(name: object) -> str:
    return re.sub(r"[\W_]", "", str(name).lower())


def named(columns: Iterable[str], *names: str) -> str | None:
    """The first of these names that is among the columns, however it is spelled there."""
    spelled = {plain_name(column): column for column in reversed(list(columns))}
    return next((spelled[name] for name in map(plain_name, names) if name in spelled), None)


def is_discrete(cells: pd.Series) -> bool:
    return cells.dtype.kind != "f" or bool((cells.dropna() % 1 == 0).all())


def is_id_name(name: str) -> bool:
    """Such as `id`, `image_id` or `SampleID`, but not `fluid` or `class_id`."""
    return _words(name)[-1:] in (["id"], ["uid"], ["uuid"], ["idx"]) and not CLASS_WORDS.search(name.lower())


def split_column(table: pd.DataFrame) -> str | None:
    """The column named `split`, or else one of any name that holds nothing but names of splits."""

    def holds_splits(cells: pd.Series) -> bool:
        if cells.dtype.kind != "O" or str(cells.iloc[0]).strip().lower() not in SPLIT_NAMES:
            return False
        splits = {SPLIT_NAMES.get(label(cell).lower()) for cell in cells.dropna().unique()}
        return None not in splits and "train" in splits

    return named(table, "split") or next((n for n in table if len(table) and holds_splits(table[n])), None)


def subject_columns(table: pd.DataFrame) -> list[str]:
    """The columns that tell whom or what a row shows, with the one that should group the rows first."""
    ranks = {}
    for name in table:
        plain = plain_name(name)
        by_suffix = is_id_name(name) and plain != "id" and not SETTING_WORDS.search(plain)
        if not (PERSON.fullmatch(plain) or SPECIMEN.fullmatch(plain) or by_suffix):
            continue
        cells = table[name].dropna()
        levels = cells.nunique()
        if not is_discrete(cells) or levels < 3:
            continue
        numbered = cells[:100].astype(str).str.contains(r"\d").all()
        if PERSON.fullmatch(plain):
            ranks[name] = (levels == len(cells), 0, levels)
        elif levels >= (5 if SPECIMEN.fullmatch(plain) else 10) and (numbered or by_suffix):
            ranks[name] = (levels == len(cells), 1, levels)
    return sorted(ranks, key=ranks.__getitem__)


def subject_ids(cells: pd.Series) -> pd.Series:
    """Ids as text, without the differences in case and leading zeros that typing them brings."""
    spelled = {
        cell: None if is_unknown(text := label(cell)) else re.sub(r"(?<!\d)0+(?=\d)", "", text.casefold())
        for cell in cells.dropna().unique()
    }
    return cells.astype(object).map(spelled)


def is_bookkeeping(table: pd.DataFrame, name: str) -> bool:
    """Row numbers, ids, dates, remarks and names: nothing that a model could be asked to recover."""
    cells, plain = table[name], plain_name(name)
    known = cells.dropna()
    if plain in (*ROLES["index"], *ROLES["remark"], *FRAME_NAMES, "id") or name.startswith(SIMULATED):
        return True
    if known.empty:
        return False
    if _holds_dates(name, known) or (is_id_name(name) and is_discrete(known) and known.is_unique):
        return True
    if cells.dtype.kind in "iuf":
        first = name == table.columns[0] and table.shape[1] > 1
        is_unnamed = re.fullmatch(r"\d*|row|rownumber|n|no|nr|number|i", plain)
        return bool(first and is_unnamed) and is_counter(cells.to_numpy(float, na_value=float("nan")))
    return is_text(cells) and len(cells) > 10 and known.nunique() > min(MOST_LEVELS, 0.9 * len(known))


def _holds_dates(name: str, known: pd.Series) -> bool:
    if known.dtype.kind == "M" or {"date", "datetime", "timestamp"} & set(
        _words(name)[-1:] + _words(name)[:1]
    ):
        return True
    if known.dtype.kind in "iuf":  # such as 20240301, or the 45352 that a spreadsheet keeps for it
        if DAY_WORDS.search(name.lower()) and known.between(20_000, 60_000).all() and is_discrete(known):
            return True
        days = known.between(19000101, 20991231).all() and is_discrete(known)
        return (
            days
            and pd.to_datetime(known.astype(int).astype(str), format="%Y%m%d", errors="coerce").notna().all()
        )
    texts = [text for cell in known.unique()[:200] if not is_unknown(text := label(cell))]
    return 2 * sum(bool(DATE.fullmatch(text)) for text in texts) > len(texts)


def _words(name: str) -> list[str]:
    return re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower())
