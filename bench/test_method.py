"""The order of turns, and how runs are joined."""

from types import SimpleNamespace

from results import rows_of
from test_workloads import schedule


def run(**rows):
    return [
        {"group": name, "extra_info": {"contenders": {each: {"seconds": [value]} for each, value in seconds.items()}}}
        for name, seconds in rows.items()
    ]


def test_contenders_take_turns_at_going_first():
    contenders = [SimpleNamespace(name=name) for name in "abc"]
    turns = schedule(contenders, {"a": 4, "b": 4, "c": 2})
    assert [turn.name for turn in turns] == [*"abc", *"bca", *"ab", *"ba"]


def test_a_ratio_is_the_median_of_the_runs_that_have_the_row():
    rows = rows_of(
        [
            run(records={"t7fast": 1, "msgspec_paused": 9, "torchfile": 20}, vocab={"t7fast": 2, "msgspec_paused": 1}),
            run(records={"t7fast": 10, "msgspec_paused": 20, "torchfile": 300}),
            run(records={"t7fast": 4, "msgspec_paused": 2, "torchfile": 40}),
        ]
    )
    assert {name: row.ratio(row.best_peer) for name, row in rows.items()} == {"records": 2, "vocab": 0.5}
    assert [row.verdict("msgspec_paused").is_met for row in rows.values()] == [True, False]
