"""Causal graphs over named variables, in any order."""

import graphlib
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple, Self

from crlkit.core.errors import CrlkitError, unknown_name

ARROW = re.compile(r"\s*(?:-+>|→)\s*")
LAGGED = re.compile(r"(.+?)\s*\[t-(\d+)\]")
# A comma inside brackets belongs to a name, as in "dose (mg, oral)".
SEPARATOR = re.compile(r"[\r\n]+|[,;](?![^(\[]*[)\]])")


class Edge(NamedTuple):
    parent: str
    child: str
    lag: int = 0
    """Frames between cause and effect."""

    @classmethod
    def between(cls, parent: str, child: str) -> Self:
        """The parent may carry a lag, as in `speed[t-1]`."""
        lagged = LAGGED.fullmatch(parent)
        return cls(lagged[1], child, int(lagged[2])) if lagged else cls(parent, child)

    def __str__(self) -> str:
        return f"{self.parent}{f'[t-{self.lag}]' if self.lag else ''} -> {self.child}"


@dataclass(frozen=True)
class Graph:
    """A directed graph with no cycle among its lag-free edges."""

    names: tuple[str, ...]
    edges: tuple[Edge, ...] = ()

    def __post_init__(self) -> None:
        for edge in self.edges:
            for name in edge[:2]:
                if name not in self.names:
                    raise unknown_name("variable in the graph", name, self.names)
        _ = self.order

    @classmethod
    def of(cls, names: Iterable[str], edges: Iterable[Sequence[Any]] = ()) -> Self:
        return cls(tuple(names), tuple(dict.fromkeys(Edge(*edge) for edge in edges)))

    @classmethod
    def parse(cls, source: str | Path, names: Iterable[str]) -> Self:
        """Read `"a->b, a->c"`, or a file with such edges. `none` is the graph without edges."""
        text = str(source)
        if text.strip() in ("", "none"):
            return cls.of(names)
        if not ARROW.search(text):
            try:
                text = Path(text).read_text(encoding="utf-8-sig")
            except (OSError, UnicodeDecodeError):
                raise CrlkitError(
                    f'The graph {text!r} is neither a UTF-8 text file nor a list of edges like "a->b, a->c".'
                ) from None
            if not ARROW.search(text):
                raise CrlkitError(f'{source} holds no edge such as "a->b". For no edges, give --graph none.')
        names, edges = tuple(names), list[Edge]()
        # A line that starts with # is a comment, unless that is how a variable's name starts.
        own = tuple(name for name in names if name.startswith("#"))
        lines = (
            line for line in map(str.strip, text.splitlines()) if line[:1] != "#" or line.startswith(own)
        )
        for item in SEPARATOR.split("\n".join(lines)):
            chain = ARROW.split(item.strip())
            if item.strip() and (len(chain) < 2 or not all(chain)):
                raise CrlkitError(f'{item.strip()!r} is not an edge. Write edges as "a->b, a->c".')
            edges += [Edge.between(parent, child) for parent, child in pairwise(chain)]
        return cls.of(names, edges)

    @cached_property
    def order(self) -> tuple[str, ...]:
        """The variables with every cause before its effects."""
        try:
            return tuple(graphlib.TopologicalSorter({n: self.parents(n) for n in self.names}).static_order())
        except graphlib.CycleError as error:
            cycle = " -> ".join(error.args[1])
            raise CrlkitError(f"The graph has a cycle: {cycle}. Remove one of these edges.") from None

    @cached_property
    def depths(self) -> dict[str, int]:
        """The length of the longest chain of causes above each variable."""
        depths: dict[str, int] = {}
        for name in self.order:
            depths[name] = max((depths[parent] + 1 for parent in self.parents(name)), default=0)
        return depths

    def parents(self, name: str) -> tuple[str, ...]:
        """Causes within the same frame."""
        return tuple(edge.parent for edge in self.edges if edge.child == name and not edge.lag)

    def children(self, name: str) -> tuple[str, ...]:
        return tuple(edge.child for edge in self.edges if edge.parent == name and not edge.lag)

    def descendants(self, *names: str) -> set[str]:
        """Everything that the named variables affect within the same frame."""
        found: set[str] = set()
        for name in self.order:
            if any(parent in names or parent in found for parent in self.parents(name)):
                found.add(name)
        return found

    def restricted(self, names: Iterable[str]) -> Self:
        """The graph over some of the variables. A path through a dropped variable becomes an edge."""
        kept = tuple(names)
        edges = list(self.edges)
        for dropped in (name for name in self.names if name not in kept):
            into = [edge for edge in edges if edge.child == dropped != edge.parent]
            out = [edge for edge in edges if edge.parent == dropped != edge.child]
            edges = [edge for edge in edges if dropped not in edge[:2]]
            edges += [Edge(a.parent, b.child, a.lag + b.lag) for a in into for b in out]
        return self.of(kept, edges)

    def to_list(self) -> list[list[Any]]:
        """Edges as `[parent, child]`, with the lag as a third item where there is one."""
        return [list(edge if edge.lag else edge[:2]) for edge in self.edges]

    def __str__(self) -> str:
        return ", ".join(map(str, self.edges)) or "none"
