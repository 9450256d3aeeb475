"""The graph and the training curves, as SVG. Drawing them directly takes milliseconds."""

from collections.abc import Collection, Mapping

import numpy as np
import pandas as pd
from markupsafe import Markup

from crlkit.core.graph import Graph
from crlkit.report.figures import COLOURS
from crlkit.report.page import render

ROW_HEIGHT, COLUMN_GAP, LETTER_WIDTH = 52, 70, 7.6


def graph_diagram(
    graph: Graph,
    notes: Mapping[str, str] | None = None,
    marked: Collection[str] = (),
    undirected: Collection[tuple[str, str]] = (),
) -> Markup:
    """Causes to the left of their effects. `notes` follow the names, and `marked` variables stand out.

    Edges with a lag run in every direction and would tangle, so they are listed below the diagram.
    """
    labels = {name: f"{name} {(notes or {}).get(name, '')}".strip() for name in graph.names}
    depths = graph.depths
    columns = [
        [name for name in graph.names if depths[name] == depth] for depth in range(max(depths.values()) + 1)
    ]
    height, left, boxes = ROW_HEIGHT * max(map(len, columns)) + 20, 4.0, {}
    for column in columns:
        width = 24 + LETTER_WIDTH * max(len(labels[name]) for name in column)
        for position, name in enumerate(column):
            boxes[name] = (left, height / 2 + ROW_HEIGHT * (position - (len(column) - 1) / 2), width)
        left += width + COLUMN_GAP
    arrows = []
    for parent, child, _ in (edge for edge in graph.edges if not edge.lag):
        (x, y, width), (end_x, end_y, _) = boxes[parent], boxes[child]
        # An edge that skips a column bends around it.
        bend = 0 if depths[child] - depths[parent] == 1 else 0.7 * ROW_HEIGHT * (1 if y > height / 2 else -1)
        x += width
        path = f"M{x} {y}C{x + 35} {y + bend} {end_x - 35} {end_y + bend} {end_x - 2} {end_y}"
        arrows.append((path, (parent, child) not in undirected))
    nodes = [(labels[name], *box, name in marked) for name, box in boxes.items()]
    lagged = [str(edge) for edge in graph.edges if edge.lag]
    return render(
        "graph.html", nodes=nodes, arrows=arrows, lagged=lagged, width=left - COLUMN_GAP + 4, height=height
    )


def training_curves(history: pd.DataFrame) -> list[Markup]:
    """One plot per term, with a logarithmic axis where the values allow it."""
    plots, last = [], history["step"].iloc[-1]
    for term in (column.removeprefix("train/") for column in history if column.startswith("train/")):
        values = history.filter([f"train/{term}", f"validation/{term}"]).to_numpy()[1:]
        ends = np.nanmin(values), np.nanmax(values)
        if ends[0] == ends[1]:
            continue
        logarithmic = ends[0] > 0 and ends[1] > 10 * ends[0]
        values = np.log(values) if logarithmic else values
        y = 116 - 106 * (values - np.nanmin(values)) / (np.nanmax(values) - np.nanmin(values))
        x = 52 + 180 * history["step"].to_numpy()[1:] / last
        lines = [" ".join(f"{a:.1f},{b:.1f}" for a, b in zip(x, column, strict=True)) for column in y.T]
        title = f"{term} (log scale)" if logarithmic else term
        plots.append(
            render("curve.html", title=title, lines=lines, colours=COLOURS, ends=ends, last=int(last))
        )
    return plots
