"""An estimated graph, and its distance from the truth."""

from typing import Any

from pydantic import BaseModel

from crlkit.core.graph import Graph


class LearnedEdge(BaseModel):
    parent: str
    child: str
    directed: bool
    """False where the data cannot tell the direction. Parent and child are then an arbitrary choice."""
    confidence: float
    """About the chance that a fresh sample would prefer this parent to the best parents without it."""

    def __str__(self) -> str:
        return f"{self.parent} {'->' if self.directed else '--'} {self.child}"


class LearnedGraph(BaseModel):
    variables: list[str]
    edges: list[LearnedEdge]
    rows: int
    evidence: str
    """What was used, in words."""
    changes: dict[str, int] = {}
    """For each variable whose targets are not recorded, how many environments were found to change it."""
    notes: list[str] = []
    distance: int | None = None
    """The structural Hamming distance from the data's own graph, if it has one."""

    @property
    def graph(self) -> Graph:
        """With the undirected edges directed so that they add no cycle and no collider."""
        return Graph.of(self.variables, ((edge.parent, edge.child) for edge in self.edges))

    @property
    def undirected(self) -> list[tuple[str, str]]:
        return [(edge.parent, edge.child) for edge in self.edges if not edge.directed]

    def distance_from(self, truth: Graph) -> int:
        """The pairs of variables whose edge is missing, extra, reversed or left undirected."""
        found = {frozenset((e.parent, e.child)): e.parent if e.directed else "" for e in self.edges}
        true = {frozenset(edge[:2]): edge.parent for edge in truth.edges if not edge.lag}
        return sum(found.get(pair) != true.get(pair) for pair in found | true)

    def table(self) -> tuple[list[str], list[list[str]]]:
        """The heading and the lines."""
        return ["Edge", "Confidence"], [[str(edge), f"{edge.confidence:.2f}"] for edge in self.edges]

    @property
    def caption(self) -> str:
        text = f"Graph learned from the labels of {self.rows:,} training rows, {self.evidence}."
        if self.distance is not None:
            text += f" Structural Hamming distance from the data's own graph: {self.distance}."
        return text

    def to_dict(self) -> dict[str, Any]:
        return self.model_dump(mode="json")

    def __str__(self) -> str:
        lines = [f"  {edge}  (confidence {confidence})" for edge, confidence in self.table()[1]]
        return "\n".join(
            [self.caption, *(lines or ["  no edges"]), *(f"Note: {note}" for note in self.notes)]
        )
