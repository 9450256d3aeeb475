import pytest

from crlkit.core.variables import Variable


@pytest.mark.parametrize(("value", "text"), [(0.123456, "0.1235"), (-12345.6, "-12346"), (2e15, "2e+15")])
def test_values_are_shown_as_people_write_them(value, text):
    assert Variable("dose").show(value) == text
