import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from crlkit import CrlkitError, Graph


def test_variables_may_come_in_any_order():
    graph = Graph.parse("ball->height, height->flow, hole->flow", ["flow", "height", "hole", "ball"])
    assert graph.order.index("ball") < graph.order.index("height") < graph.order.index("flow")
    assert graph.descendants("ball") == {"height", "flow"}
    assert graph.depths == {"ball": 0, "hole": 0, "height": 1, "flow": 2}


def test_names_may_hold_spaces_units_and_commas():
    names = ["dose (mg, oral)", "heart rate [1/min]", "x-ray"]
    graph = Graph.parse("dose (mg, oral) -> heart rate [1/min] → x-ray", names)
    assert graph.to_list() == [names[:2], names[1:]]
    assert Graph.parse(str(graph), names) == graph


def test_a_name_that_starts_like_a_comment_keeps_its_edges():
    graph = Graph.parse("# growth\n# of cells -> area\n# area -> # of cells", ["# of cells", "area"])
    assert graph.to_list() == [["# of cells", "area"]]


def test_a_file_as_windows_saves_it(tmp_path):
    (tmp_path / "graph.txt").write_bytes("\ufeff# causes\r\na -> b\r\n\r\nb[t-1] -> a\r\n".encode())
    assert Graph.parse(tmp_path / "graph.txt", "ab").to_list() == [["a", "b"], ["b", "a", 1]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a->b, b->c, c->a", "cycle: .*a -> b"),
        ("a->a", "cycle: a -> a"),
        ("a->bb", "Unknown variable in the graph 'bb'. Did you mean 'b'"),
        ("a->b, c", "'c' is not an edge"),
        ("a->", "is not an edge"),
        ("missing.txt", "neither a UTF-8 text file nor a list"),
    ],
)
def test_mistakes_are_named(text, message):
    with pytest.raises(CrlkitError, match=message):
        Graph.parse(text, "abc")


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.permutations("abcdef"), st.sets(st.tuples(*[st.sampled_from("abcdef")] * 2)), st.integers(1, 6))
def test_restricting_a_graph_keeps_who_affects_whom(names, pairs, kept):
    graph = Graph.of(names, sorted((a, b) for a, b in pairs if a < b))
    smaller = graph.restricted(names[:kept])
    for name in smaller.names:
        assert smaller.descendants(name) == graph.descendants(name) & set(smaller.names)
