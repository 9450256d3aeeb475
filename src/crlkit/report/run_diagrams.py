"""A graph as SVG. Drawing it directly takes milliseconds."""

from collections.abc import Collection, Iterable, Mapping
from unicodedata import east_asian_width

from markupsafe import Markup

from crlkit.core.graph import Edge, Graph
from crlkit.report.page import render

ROW_HEIGHT, COLUMN_GAP, LETTER_WIDTH = 52, 70, 7.6
PHONE_WIDTH, PAGE_WIDTH = 330, 1100
LIST_ROW_HEIGHT, ARC_WIDTH, MOST_LETTERS = 44, 64, 32
Box = tuple[float, float, float]
"""A node's left edge, the height of its middle, and its width."""
Layout = tuple[dict[str, Box], dict[Edge, str]]


def graph_diagram(
    graph: Graph,
    notes: Mapping[str, str] | None = None,
    marked: Collection[str] = (),
    undirected: Collection[tuple[str, str]] = (),
) -> Markup:
    """Causes to the left of their effects, or above them where that is too wide. `notes` follow the names,
    and `marked` variables stand out.

    Edges with a lag run in every direction and would tangle, so they are listed below the diagram.
    """

    def drawing(layout: Layout, texts: dict[str, str], shown_on: str) -> dict[str, object]:
        boxes, paths = layout
        return {
            "nodes": [(texts[name], labels[name], *box, name in marked) for name, box in boxes.items()],
            "arrows": [(path, edge[:2] not in undirected) for edge, path in paths.items()],
            "width": _width(layout),
            "height": max(y for _, y, _ in boxes.values()) + 30,
            "shown_on": shown_on,
        }

    labels = {name: f"{name} {(notes or {}).get(name, '')}".strip() for name in graph.names}
    short = {name: _shortened(label) for name, label in labels.items()}
    across, down = _in_columns(graph, labels), _in_a_list(graph, short)
    if _width(across) <= PHONE_WIDTH:
        drawings = [drawing(across, labels, "")]
    elif _width(across) <= PAGE_WIDTH:
        drawings = [drawing(across, labels, "wide-only"), drawing(down, short, "narrow-only")]
    else:
        drawings = [drawing(down, short, "")]
    return render("graph.html", drawings=drawings, lagged=[str(edge) for edge in graph.edges if edge.lag])


def _in_columns(graph: Graph, labels: dict[str, str]) -> Layout:
    depths = graph.depths
    columns = [
        [name for name in graph.names if depths[name] == depth] for depth in range(max(depths.values()) + 1)
    ]
    height, left, boxes, paths = ROW_HEIGHT * max(map(len, columns)) + 20, 4.0, {}, {}
    for column in columns:
        width = _box_width(labels[name] for name in column)
        for position, name in enumerate(column):
            boxes[name] = (left, height / 2 + ROW_HEIGHT * (position - (len(column) - 1) / 2), width)
        left += width + COLUMN_GAP
    for edge in (edge for edge in graph.edges if not edge.lag):
        (x, y, width), (end_x, end_y, _) = boxes[edge.parent], boxes[edge.child]
        # An edge that skips a column bends around it.
        skips = depths[edge.child] - depths[edge.parent] > 1
        bend = 0.7 * ROW_HEIGHT * (1 if y > height / 2 else -1) * skips
        x += width
        paths[edge] = f"M{x} {y}C{x + 35} {y + bend} {end_x - 35} {end_y + bend} {end_x - 2} {end_y}"
    return boxes, paths


def _in_a_list(graph: Graph, labels: dict[str, str]) -> Layout:
    """Edges are arcs at the left, and the further one goes, the wider it swings."""
    width, paths = _box_width(labels.values()), {}
    boxes: dict[str, Box] = {
        name: (ARC_WIDTH, 22 + LIST_ROW_HEIGHT * row, width) for row, name in enumerate(graph.order)
    }
    for edge in (edge for edge in graph.edges if not edge.lag):
        y, end_y = boxes[edge.parent][1] + 5, boxes[edge.child][1] - 5
        x = round(ARC_WIDTH * (1.4 * LIST_ROW_HEIGHT / (end_y - y + LIST_ROW_HEIGHT) - 0.3))
        paths[edge] = f"M{ARC_WIDTH} {y}C{x} {y} {x} {end_y} {ARC_WIDTH - 1} {end_y}"
    return boxes, paths


def _box_width(labels: Iterable[str]) -> float:
    """East Asian letters are about twice as wide as others."""
    lengths = (sum(1 + (east_asian_width(letter) in "WF") for letter in label) for label in labels)
    return round(24 + LETTER_WIDTH * max(lengths))


def _width(layout: Layout) -> float:
    return max(x + width for x, _, width in layout[0].values()) + 4


def _shortened(label: str) -> str:
    """Long names tend to differ at their ends, which is also where a value stands."""
    return label if len(label) <= MOST_LETTERS else f"{label[:8]}…{label[9 - MOST_LETTERS :]}"
