"""The format of a grid file."""

# ruff: noqa: RUF012 (Pydantic copies mutable defaults)

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, StrictInt, model_validator

from crlkit.bench.columns import Column, Split
from crlkit.core.errors import CrlkitError
from crlkit.core.settings import Settings, normalise_keys

Values = Annotated[dict[str, Any], BeforeValidator(lambda v: normalise_keys(v) if isinstance(v, dict) else v)]
DEFAULT_SCORES = (
    *("mcc", "r2", "mcc_intervened", "r2_intervened", "dci_disentanglement", "dci_completeness", "irs"),
    *("counterfactual_error", "identity", "realism"),
)
Sweep = dict[str, Annotated[list[Any], Field(min_length=1)]]


def _by_name(entries: Any) -> Any:
    """A list of names stands for entries that set nothing."""
    if isinstance(entries, str):
        return {entries: {}}
    if isinstance(entries, list | tuple):
        if not all(isinstance(name, str) for name in entries):
            raise ValueError("Give a list of names, or a table for each entry, as in [methods.NAME]")
        return {name: {} for name in entries}
    return entries


Entries = Annotated[dict[str, Values], BeforeValidator(_by_name), Field(min_length=1)]


class Entry(Settings):
    """A table in which the keys that it does not declare are gathered in `settings`."""

    settings: Values = {}
    sweep: Sweep = {}
    """Each combination of these values is run."""
    note: str = ""

    @classmethod
    def gather(cls, values: Mapping[str, Any]) -> Self:
        entry = cls.parse({key: value for key, value in values.items() if key in cls.model_fields})
        others = {key: value for key, value in values.items() if key not in cls.model_fields}
        return entry.model_copy(update={"settings": entry.settings | others})


class DataEntry(Entry):
    """`settings` are the options of `load_data`."""

    source: Any = None
    """A scene, a path or a hub address. By default, the entry's name. If empty, `--data` must give it."""
    design: str | type | None = None
    seed: StrictInt = 0
    set: Values = {}
    """Settings of the scene and the design."""
    files: Values = {}
    """Keys that replace these when `--data` names files."""
    published: dict[str, list[float]] = {}
    """For a row's name, the figures that `Published.scores` lists."""


class MethodEntry(Entry):
    """`settings` are the method's. At most one of the first four keys says what the row is."""

    method: Any = None
    encoder: Any = None
    run: Any = None
    codes_file: Any = None
    preset: str | None = None
    graph: Literal["learn"] | None = None
    design: str | type | None = None
    """The design of a scene that this row gets: a built-in one, or one of the grid's `designs`."""
    supervision: str = ""
    data: list[str] | None = None
    """The data entries to run on. By default, all."""
    on: dict[str, Values] = {}
    """For a data entry's name, keys that differ there."""

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        if sum(kind is not None for kind in (self.method, self.encoder, self.run, self.codes_file)) > 1:
            raise ValueError("Give only one of method, encoder, run and codes_file")
        return self


class Published(Settings):
    source: str = "the paper"
    scores: list[str] = []
    protocol: str = "default"
    split: Split = "test"
    note: str = ""

    @model_validator(mode="after")
    def _known(self) -> Self:
        """A misspelt name would otherwise show only in the tables, after all the runs."""
        for score in self.scores:
            Column(score=score, protocol=self.protocol)
        return self


class Quick(Settings):
    """The limits under `--quick`, which also keeps only the first seed."""

    samples: int = Field(600, ge=1)
    size: int = Field(32, ge=4)
    steps: int = Field(40, ge=1)


class Grid(Settings):
    title: str = ""
    summary: str = ""
    data: Entries
    methods: Entries
    seeds: list[Annotated[StrictInt, Field(ge=0, lt=2**63)]] = Field([0], min_length=1)
    settings: Values = {}
    """For every method that has them."""
    designs: dict[str, Values] = {}
    references: list[str] = ["chance"]
    scores: list[str | dict[str, Any]] = Field([*DEFAULT_SCORES], min_length=1)
    protocol: str = "default"
    split: Split = "test"
    context: bool = False
    """Also find each run's own chance level."""
    average: bool = False
    """Add a table of the means over the data."""
    threads: int = Field(1, ge=1, le=1024)
    """CPU threads of each run. They change rounding, so the grid fixes them and not the executor."""
    notes: list[str] = []
    published: Published = Published()
    quick: Quick = Quick()

    def columns(self, protocol: str | None, split: str | None) -> list[Column]:
        """The scores, with the protocol and the split of all replaced where one is given."""
        defaults = {"protocol": self.protocol, "split": self.split}
        forced = {key: value for key, value in {"protocol": protocol, "split": split}.items() if value}
        asked = ({"score": score} if isinstance(score, str) else score for score in self.scores)
        return list(dict.fromkeys(Column.parse(defaults | score | forced).as_applied() for score in asked))


@contextmanager
def within(place: str) -> Iterator[None]:
    """Say where in the grid a mistake is."""
    try:
        yield
    except CrlkitError as error:
        raise CrlkitError(f"{place}: {error}") from None
