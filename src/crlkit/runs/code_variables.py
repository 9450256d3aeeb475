"""The codes of a method without labels as variables: `code.0`, or the name and unit that it was given."""

from collections.abc import Sequence

import torch
from torch import Tensor

from crlkit.core.graph import Graph
from crlkit.core.variables import Variable
from crlkit.methods.base import Decodes, Method, Propagates
from crlkit.nn.monotone import interpolate
from crlkit.runs.naming import Naming


class CodeVariables:
    """It `Intervenes` in the method's place. Without the method's own causal model, only as a traversal."""

    def __init__(self, method: Method, code_names: Sequence[str], naming: Naming) -> None:
        self._decoder, self._causes = method.offering(Decodes), method.offering(Propagates)
        self._columns = [column for column, name in enumerate(code_names) if not name.startswith("style.")]
        own, named = [code_names[column] for column in self._columns], {n.code: n for n in naming.named}
        self.variables = tuple(named[name].variable if name in named else Variable(name) for name in own)
        self.names = {name: variable.name for name, variable in zip(own, self.variables, strict=True)}
        """Each code's name in the method, and now."""
        self._curves = {
            own.index(name): torch.tensor([entry.codes, entry.values], dtype=torch.float64)
            for name, entry in named.items()
            if name in own
        }
        self.ranges: dict[str, tuple[float, float]] = {}
        """Of the training rows, where the method kept it."""
        if ranges := getattr(self._causes, "code_ranges", None):
            ends = self._mapped(torch.tensor([ranges[name] for name in own]).T).sort(0).values.T.tolist()
            self.ranges = {
                name: (low, high) for name, (low, high) in zip(self.names.values(), ends, strict=True)
            }

    def renamed(self, graph: Graph) -> Graph:
        now = {name: self.names.get(name, name) for name in graph.names}
        return Graph.of(now.values(), ((now[parent], now[child], lag) for parent, child, lag in graph.edges))

    def decode(self, codes: Tensor) -> Tensor:
        assert self._decoder is not None
        return self._decoder.decode(codes)

    def read_variables(self, codes: Tensor) -> Tensor:
        return self._mapped(codes[:, self._columns])

    def intervene(self, codes: Tensor, values: Tensor, propagate: bool = True) -> Tensor:
        asked = self._mapped(values, to_codes=True).to(codes)
        if propagate and self._causes:
            return self._causes.propagate(codes, asked)
        changed = codes.clone()
        changed[:, self._columns] = torch.where(asked.isnan(), codes[:, self._columns], asked)
        return changed

    def _mapped(self, columns: Tensor, to_codes: bool = False) -> Tensor:
        """From codes to values, or back. NaN stays NaN."""
        mapped = columns.cpu().double().clone()
        for column, curve in self._curves.items():
            curve = curve.flip(0) if to_codes else curve
            inputs, outputs = curve[:, None, curve[0].argsort()]
            mapped[:, [column]] = interpolate(mapped[:, [column]], inputs, outputs)
        return mapped
