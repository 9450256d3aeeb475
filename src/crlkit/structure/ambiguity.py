"""A graph some of whose edges point one way only because a model needs a direction."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Self

import networkx

from crlkit.core.errors import CrlkitError
from crlkit.core.graph import Edge, Graph
from crlkit.structure.directions import undirected_edges


@dataclass(frozen=True)
class Ambiguity:
    graph: Graph
    """As the model has it."""
    arbitrary: tuple[Edge, ...] = ()

    @classmethod
    def among(cls, graph: Graph, candidates: Collection[Edge]) -> Self:
        """Those candidates whose direction follows neither from a collider nor from the other edges."""
        place = graph.names.index
        dag = tuple(frozenset(map(place, graph.parents(name))) for name in graph.names)
        left = undirected_edges(dag, {(place(edge.parent), place(edge.child)) for edge in candidates})
        return cls(graph, tuple(e for e in graph.edges if (place(e.parent), place(e.child)) in left))

    def directed(self, edges: str) -> Self:
        """With these directions confirmed. The opposite of the model's needs another model."""
        known = Graph.parse(edges, self.graph.names).edges
        for edge in known:
            if (opposite := Edge(edge.child, edge.parent)) in self.arbitrary:
                raise CrlkitError(
                    f"The model was trained with {opposite}. For {edge}, {self._retrain(edge)}."
                )
            if edge not in self.graph.edges:
                raise CrlkitError(
                    f"The run's graph has no edge {edge}. It is: {self.graph}. For another graph, train "
                    "icm-vae with --graph."
                )
        return replace(self, arbitrary=self.among(self.graph, {*self.arbitrary} - {*known}).arbitrary)

    def check(self, names: Collection[str], outcome: str | None = None) -> None:
        """Refuse if setting these variables has other effects, on any variable or on the outcome, when an
        arbitrary edge is turned. That takes such an edge with one end set and the other not."""
        possible = networkx.DiGraph([edge[:2] for edge in self.graph.edges if edge.child not in names])
        possible.add_edges_from(
            (edge.child, edge.parent) for edge in self.arbitrary if edge.parent not in names
        )
        possible.add_nodes_from(self.graph.names)
        for edge in self.arbitrary:
            free = [name for name in edge[:2] if name not in names]
            if len(free) == 1 and (outcome is None or networkx.has_path(possible, free[0], outcome)):
                cause, effect = edge[:2]
                raise CrlkitError(
                    f"The answer depends on whether {cause} causes {effect} or the reverse, which the data "
                    f'could not tell. If {cause} is the cause, add --direct "{edge}", or in Python call '
                    f"run.direct({str(edge)!r}). If {effect} is, {self._retrain(Edge(effect, cause))}."
                )

    def _retrain(self, wanted: Edge) -> str:
        """The graph with this direction and no new collider, by maximum cardinality search from its ends."""
        free = networkx.Graph(edge[:2] for edge in self.arbitrary)
        order = [wanted.parent, wanted.child]
        while left := [
            name for name in networkx.node_connected_component(free, wanted.child) if name not in order
        ]:
            order.append(max(sorted(left), key=lambda name: len({*free[name]} & {*order})))
        edges = (
            sorted(edge[:2], key=order.index) if edge in self.arbitrary and edge.parent in order else edge
            for edge in self.graph.edges
        )
        return f'train icm-vae with --graph "{Graph.of(self.graph.names, edges)}"'
