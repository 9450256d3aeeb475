"""The search for a graph: over orders of the variables, then among equivalent graphs for a sparser one."""

from collections import deque
from collections.abc import Iterator
from functools import cache

import numpy as np

from crlkit.structure.mechanisms import FEW_VARIABLES, NOISE_FLOOR, Mechanisms, Parents

Dag = tuple[Parents, ...]
"""The parents of each variable."""
MOST_PARENTS, SCREENED, MOST_EQUIVALENTS = 8, 5, 200
ORDER_EDGE_COST = 0.02
"""In nats per row. A wrong order gives itself away by the edges that it needs more than by its fit."""


class DagSearch:
    def __init__(self, mechanisms: Mechanisms) -> None:
        self.mechanisms, count = mechanisms, mechanisms.count
        close = np.full((count, count), count <= FEW_VARIABLES)
        if count > FEW_VARIABLES:
            for closeness in mechanisms.closeness():
                np.put_along_axis(close, np.argsort(-closeness, kind="stable")[:, :SCREENED], True, axis=1)
        allowed = (close | close.T) & ~mechanisms.evidence.forbidden
        self.candidates = [frozenset(np.flatnonzero(column).tolist()) for column in allowed.T]
        self._edge_cost = ORDER_EDGE_COST * len(mechanisms.evidence.values)
        self._choose = cache(self._stepwise)

    def run(self, seed: int) -> Dag:
        count, rng = self.mechanisms.count, np.random.default_rng([seed, 4])
        starts = (rng.permutation(count).tolist() for _ in range(4 if count <= FEW_VARIABLES else 1))
        return self._sparsest(max(map(self._best_order, starts), key=self._total))

    def parents(self, child: int, among: Parents) -> Parents:
        return self._choose(child, among & self.candidates[child])

    def reversible(self, dag: Dag, parent: int, child: int) -> bool:
        """Whether the environments and pairs leave this edge's direction open."""
        changes = [self.mechanisms.fit(variable, dag[variable]).changes for variable in (parent, child)]
        return changes[0] == changes[1] and not self.mechanisms.evidence.forbidden[child, parent]

    def _stepwise(self, child: int, among: Parents) -> Parents:
        """Add or drop the parent that helps most, or else swap one, until nothing helps."""
        chosen: Parents = frozenset()
        # With empty cells each comparison has rows of its own, so the steps could go round in a circle.
        for _ in range(3 * MOST_PARENTS):
            steps = [chosen ^ {other} for other in sorted(among if len(chosen) < MOST_PARENTS else chosen)]
            swaps = [chosen ^ {old, new} for old in sorted(chosen) for new in sorted(among - chosen)]
            for options in (steps, swaps if self.mechanisms.count <= FEW_VARIABLES else []):
                gains = [self.mechanisms.advantage(child, option, chosen) for option in options]
                if gains and max(gains) > 1e-3:
                    chosen = options[int(np.argmax(gains))]
                    break
            else:
                break
        return chosen

    def _score(self, child: int, among: Parents) -> float:
        return self._worth(child, self.parents(child, among))

    def _worth(self, child: int, parents: Parents) -> float:
        return self.mechanisms.score(child, parents) - len(parents) * self._edge_cost

    def _total(self, dag: Dag) -> float:
        return sum(self._worth(child, parents) for child, parents in enumerate(dag))

    def _best_order(self, order: list[int]) -> Dag:
        """Move each variable to its best place until none moves, as in BOSS (Andrews et al. 2023)."""
        for _ in range(20):
            before = order
            for moved in before:
                rest = [other for other in order if other != moved]
                earlier: Parents = frozenset()
                totals, others = [self._score(moved, earlier)], 0.0
                for other in rest:
                    others += self._score(other, earlier) - self._score(other, earlier | {moved})
                    earlier |= {other}
                    totals.append(others + self._score(moved, earlier))
                if max(totals) > totals[order.index(moved)] + 1e-3:
                    place = int(np.argmax(totals))
                    order = [*rest[:place], moved, *rest[place:]]
            if order == before:
                break
        return tuple(self.parents(child, frozenset(order[: order.index(child)])) for child in sorted(order))

    def _sparsest(self, dag: Dag) -> Dag:
        """Reverse edges in search of a graph that needs fewer, as in GSP (Solus et al. 2021).

        A Gaussian likelihood can prefer a wrong order that needs extra edges, when the noise is far from
        Gaussian or absent. A reversal loses no dependence, so only the count matters here.
        """
        queue, seen = deque([dag]), {dag}
        while queue and len(seen) < MOST_EQUIVALENTS:
            for turned in self._reversals(queue.popleft()):
                if self._size(turned) < self._size(dag):
                    return self._sparsest(turned)
                if self._size(turned) == self._size(dag) and turned not in seen:
                    seen.add(turned)
                    queue.append(turned)
        return dag

    def _reversals(self, dag: Dag) -> Iterator[Dag]:
        """Of edges whose ends share their other parents, and of edges into a determined variable."""
        evidence = self.mechanisms.evidence
        for parent, child in edges_of(dag):
            others = dag[child] - {parent}
            determined = self.mechanisms.fit(child, dag[child]).unexplained < NOISE_FLOOR
            if evidence.forbidden[child, parent]:
                continue
            if (others == dag[parent] or determined) and parent not in _ancestors(dag, others):
                turned, shared = list(dag), others | dag[parent]
                turned[child] = self.parents(child, shared)
                turned[parent] = self.parents(parent, shared | {child}) | {child}
                # Against recorded targets, being sparser is not enough.
                free = not evidence.recorded[[parent, child]].all() or self.reversible(dag, parent, child)
                if free or self._total(tuple(turned)) > self._total(dag):
                    yield tuple(turned)

    def _size(self, dag: Dag) -> int:
        """A changed mechanism counts as an edge from its environment."""
        return sum(len(p) + len(self.mechanisms.fit(child, p).changes) for child, p in enumerate(dag))


def edges_of(dag: Dag) -> list[tuple[int, int]]:
    return sorted((parent, child) for child, parents in enumerate(dag) for parent in parents)


def _ancestors(dag: Dag, variables: Parents) -> Parents:
    """The variables and all their causes."""
    wider = variables.union(*(dag[variable] for variable in variables))
    return variables if wider == variables else _ancestors(dag, wider)
