from collections import deque

import pytest
from support.cost import assert_linear, nested, sharing_one_table

import t7fast

Thing = t7fast.torch_class("my.Thing")


@pytest.mark.parametrize(
    "make",
    [
        lambda n: nested(n, lambda inner: {"next" * 10: inner, "after": []}, 1),
        lambda n: {"k" * 20 * n: [[] for _ in range(n)]},
        lambda n: sharing_one_table(Thing, n, {key: [] for key in range(n)}),
    ],
    ids=["depth", "long key", "shared fields"],
)
def test_cost_is_linear(make):
    assert_linear(lambda value: deque(t7fast.walk(value), 0), make, 100)


def test_shared_fields_are_named_where_they_are_first_met():
    table = {"a": []}
    outer, inner = sharing_one_table(Thing, 2, table)
    table.update(inner=inner, z=[])
    assert [path for path, _ in t7fast.walk([outer, table])] == ["", "0", "0/a", "0/inner", "0/inner/z", "1"]


def test_what_is_removed_on_the_way_is_not_entered():
    paths = []
    for path, value in t7fast.walk({"a": {"gone": []}, "b": [[]]}):
        paths.append(path)
        if path == "a":
            value.clear()
    assert paths == ["", "a", "b", "b/0"]


def test_a_missing_field_does_not_print_the_control_characters_of_a_class():
    with pytest.raises(AttributeError, match=r"^x\\x1b\[31m has no field 'missing'"):
        _ = t7fast.torch_class("x\x1b[31m")().missing
