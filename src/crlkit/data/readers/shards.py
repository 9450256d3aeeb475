"""What the readers of CausalVerse's parquet shards share, whether these are on the hub or in a folder."""

import ast
import json
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from crlkit.core.errors import CrlkitError
from crlkit.core.files import digest
from crlkit.data.readers.base import HUB, Reader, chosen_subset
from crlkit.data.readers.hub import SHARD, HubData, by_split

READ_BUFFER = 2**20


class ShardReader(Reader):
    uses = frozenset({"subset"})
    columns: ClassVar[tuple[str, ...]]

    @cached_property
    def hub(self) -> HubData | None:
        return (
            HubData(self.source.location, self.options.subset)
            if self.source.location.startswith(HUB)
            else None
        )

    def recognises(self) -> bool:
        if self.hub:
            # Nothing can be seen of a shard before it is fetched, so the name decides.
            return ("video" in self.source.location.lower()) == ("videos" in self.columns)
        for file in self.source.ending(".parquet")[:1]:
            with _opened(self.source.folder / file) as shard:
                return {self.columns[0], "metavalue"} <= set(shard.schema_arrow.names)
        return False

    def inputs(self) -> list[str]:
        return chosen_subset(by_split(self.source.files), self.options, self.source)

    def stamp(self) -> str:
        return digest(self.hub.files) if self.hub else super().stamp()

    @cached_property
    def shards(self) -> dict[Path, int]:
        """Each shard, and its number of rows."""
        counts = {}
        for path in self.hub.fetch() if self.hub else (self.source.folder / file for file in self.inputs()):
            with _opened(path) as shard:
                if not set(self.columns) <= set(shard.schema_arrow.names):
                    raise CrlkitError(
                        f"{path.name} has the columns {', '.join(shard.schema_arrow.names)}, but "
                        f"{self.title} have {', '.join(self.columns)}. Export the data as files with a "
                        "table of labels."
                    )
                counts[path] = shard.metadata.num_rows
        return counts

    def completeness_note(self) -> tuple[str, ...]:
        match = SHARD.fullmatch(next(iter(self.shards)).name)
        if not match or len(self.shards) >= int(match[2]):
            return ()
        return (
            f"Only {len(self.shards)} of {int(match[2])} shards are here. They are sorted by factor, so "
            "this is a biased sample: fetch them all and use --samples.",
        )

    def records(
        self, columns: list[str], wanted: NDArray[np.int64] | None = None, batch: int = 1
    ) -> Iterator[tuple[Path, int, dict[str, Any]]]:
        """Rows in order, with their shard and their number in it. `wanted` counts through all shards."""
        start = 0
        for path, count in self.shards.items():
            keep = (
                np.ones(count, bool) if wanted is None else np.isin(np.arange(start, start + count), wanted)
            )
            start += count
            with _opened(path) as shard:
                present = [column for column in columns if column in shard.schema_arrow.names]
                ends = np.cumsum([shard.metadata.row_group(g).num_rows for g in range(shard.num_row_groups)])
                for group, (row, end) in enumerate(zip([0, *ends], ends, strict=False)):
                    if not keep[row:end].any():
                        continue
                    for part in shard.iter_batches(batch, [group], present, use_threads=False):
                        chosen = np.flatnonzero(keep[row : row + len(part)])
                        records = (part if len(chosen) == len(part) else part.take(chosen)).to_pylist()
                        for position, record in zip(chosen.tolist(), records, strict=True):
                            yield path, row + position, record
                        row += len(part)


def parse_metavalue(text: Any, place: str) -> dict[str, Any]:
    """JSON, a Python literal or `key=value` pairs: the three forms that the official exporter accepts."""
    if isinstance(text, dict):
        return text
    text = text.decode(errors="replace") if isinstance(text, bytes) else text or ""
    for parse in (json.loads, ast.literal_eval):
        with suppress(ValueError, SyntaxError, TypeError, RecursionError):
            if isinstance(record := parse(text), dict):
                return record
    pairs = [
        re.fullmatch(r"\s*(\w+)\s*[:=]\s*(.*?)\s*", item) for item in re.split("[,;]", text) if item.strip()
    ]
    if not pairs or not all(pairs):
        raise CrlkitError(
            f"The metavalue of {place} is not a record of labels: {text[:80]!r}. Fetch the shard again."
        )
    return {pair[1]: pair[2] for pair in pairs if pair}


@contextmanager
def _opened(path: Path) -> Iterator[pq.ParquetFile]:
    try:
        # A buffer makes Arrow read page by page. Otherwise it holds a row group, up to a whole shard.
        with pq.ParquetFile(path, buffer_size=READ_BUFFER, pre_buffer=False) as shard:
            yield shard
    except (pa.ArrowException, OSError) as error:
        raise CrlkitError(
            f"Cannot read {path} ({str(error).strip()}). Delete it and fetch it again."
        ) from None
