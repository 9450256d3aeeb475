import numpy as np
import pytest

from crlkit import CrlkitError, Variable
from crlkit.core.interventions import parse_do, resolve

NAMES = ["a", "place (0=left)", "CD4", "CD4+", "age"]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("a=-1", {"a": "-1"}),
        ("a -= 1", {"a": "-= 1"}),
        ("place (0=left)=0.5", {"place (0=left)": "0.5"}),
        ("place (0=left)*=2", {"place (0=left)": "*=2"}),
        ("CD4+=1", {"CD4+": "1"}),
        ("CD4 +=1", {"CD4": "+=1"}),
        ("age=>=65", {"age": ">=65"}),
    ],
)
def test_names_are_matched_whole(text, expected):
    assert parse_do(text, NAMES) == expected


def test_changes_are_relative_to_each_row():
    own = np.array([10.0, 350.0])
    assert resolve(Variable("x"), "*= 2", own).tolist() == [20, 700]
    assert resolve(Variable("x"), "-5", own).tolist() == [-5, -5]
    assert resolve(Variable("x", "circular", period=360), "+=20", own).tolist() == [30, 10]


def test_mistakes_are_named():
    for do, message in [("agee+=1", "Did you mean 'age'"), (["a=1", "a+=1"], "twice"), ("a", "NAME=VALUE")]:
        with pytest.raises(CrlkitError, match=message):
            parse_do(do, NAMES)
    with pytest.raises(CrlkitError, match="no finite number"):
        resolve(Variable("x"), "/=0", np.ones(1))
    with pytest.raises(CrlkitError, match="is a category"):
        resolve(Variable("x", "categorical", ("1", "2")), "+=1", np.ones(1))
