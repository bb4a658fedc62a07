"""Completion and display, through IPython itself."""

import pytest
from IPython.core.completer import IPCompleter, provisionalcompleter
from IPython.core.formatters import DisplayFormatter
from support.listing import FIXTURES, case

import t7fast


@pytest.mark.parametrize(
    ("typed", "offered"),
    [
        ('f["', "classes"),
        ('f["train/l', "train/labels"),
        ('train["la', "labels"),
        ('model["modules/4/we', "modules/4/weight"),
        ('layer["we', "weight"),
        ("layer.nOut", "nOutputPlane"),
    ],
)
def test_completion(typed, offered):
    f, model = t7fast.open(FIXTURES / "train.t7"), t7fast.open(case("nn_flattened.b64"))
    names = {"f": f, "train": f["train"], "model": model, "layer": model["modules/0"]}
    completer = IPCompleter(namespace=names, use_jedi=False)
    completer.disable_matchers = ["IPCompleter.magic_matcher", "IPCompleter.file_matcher"]
    with provisionalcompleter():
        lines = [typed[: each.start] + each.text for each in completer.completions(typed, len(typed))]
    assert any(line.startswith(typed) and line.rstrip('"]').endswith(offered) for line in lines)


def test_display():
    with t7fast.open(case("nn_flattened.b64")) as file:
        values = [file, file.root, file["modules"], t7fast.fields(file.root)]
        for value in values:
            assert DisplayFormatter().format(value)[0] == {"text/plain": repr(value), "text/html": value._repr_html_()}
    for value in values:
        assert DisplayFormatter().format(value)[0] == {"text/plain": repr(value)}
