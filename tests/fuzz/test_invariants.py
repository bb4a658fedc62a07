"""The fuzzer's checks, on the fixtures and on each input with which it has found a fault."""

import pytest
from support.invariants import check_invariants
from support.listing import CASES
from support.writer import Instance, Table, encode


@pytest.mark.parametrize("path", [path for path in CASES if path.stat().st_size < 3000])
def test_fixtures(path):
    check_invariants(path.read_bytes())


def test_an_instance_whose_payload_is_the_table_that_holds_it():
    table = Table()
    table.pairs = [(Instance("a.B", table), [1])]
    check_invariants(encode(table))


def test_a_column_of_strings():
    check_invariants(encode(["a", "b"]))
