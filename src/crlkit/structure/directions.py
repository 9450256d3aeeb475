"""Which directions of a graph the evidence fixes, and a choice for the others."""

from crlkit.structure.search import Dag, edges_of


def undirected_edges(dag: Dag, open_edges: set[tuple[int, int]]) -> set[tuple[int, int]]:
    """Those of `open_edges` that neither a collider nor one of Meek's (1995) rules directs."""
    edges, left = set(edges_of(dag)), set(open_edges)

    def apart(a: int, b: int) -> bool:
        return a != b and (a, b) not in edges and (b, a) not in edges

    def causes(child: int) -> list[int]:
        return [parent for parent in dag[child] if (parent, child) not in left]

    def compelled(a: int, b: int) -> bool:
        beside = [c for c in range(len(dag)) if (a, c) in left or (c, a) in left]
        return (
            any(apart(c, a) for c in dag[b])
            or any(apart(c, b) for c in causes(a))
            or any(a in causes(c) for c in causes(b))
            or any(apart(c, d) for c in causes(b) for d in causes(b) if c in beside and d in beside)
            or any(apart(d, b) and not apart(a, c) for c in causes(b) for d in causes(c) if d in beside)
        )

    while directed := {edge for edge in left if compelled(*edge)}:
        left -= directed
    return left


def causes_first(dag: Dag, undirected: set[tuple[int, int]]) -> list[int]:
    """An order that adds no collider (Dor and Tarsi 1992), and otherwise follows the variables' own."""
    edges, left, order = set(edges_of(dag)), set(range(len(dag))), list[int]()

    def neighbours(a: int, among: set[tuple[int, int]]) -> set[int]:
        return {b for b in left if (a, b) in among or (b, a) in among}

    def can_be_last(a: int) -> bool:
        return not any((a, b) in edges and (a, b) not in undirected for b in left) and all(
            neighbours(a, edges) - {b} <= neighbours(b, edges) for b in neighbours(a, undirected)
        )

    while left:
        order.insert(0, next(filter(can_be_last, sorted(left, reverse=True))))
        left.remove(order[0])
    return order
