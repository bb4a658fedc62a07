"""`t7fast summary` shows a network briefly, and counts each weight once."""

import numpy as np
import pytest
from support.listing import FIXTURES
from support.system import run_python

import t7fast
from t7fast import torch_class


def layer(name, **fields):
    return torch_class(name)(gradInput=np.zeros(0), **fields)


def chain(*modules):
    return layer("nn.Sequential", modules=list(modules))


def linear(weight=None):
    return layer("nn.Linear", weight=np.ones((2, 3)) if weight is None else weight, bias=np.ones(2))


@pytest.fixture
def summary(cli, tmp_path):
    def run(value, *flags):
        t7fast.save(tmp_path / "model.t7", value)
        code, out, messages = cli("summary", tmp_path / "model.t7", *flags)
        assert (code, messages) == (0, "")
        return [" ".join(line.split()) for line in out.splitlines()]

    return run


def test_layers_have_their_settings_and_counts(cli):
    lines = [" ".join(line.split()) for line in cli("summary", FIXTURES / "models/resnet.t7")[1].splitlines()]
    assert "0: nn.SpatialConvolution 4 → 8, kernel 3x3, stride 2x2, pad 1x1 296" in lines
    assert "6: nn.View numInputDims 3, size [8]" in lines
    assert lines[-1] == "19 layers, 473 parameters, 24 running statistics"


def test_a_graph_has_its_wiring(cli):
    out = cli("summary", FIXTURES / "models/lstm.t7")[1]
    for part in ("output ← {14, 17, 19}", "3: nn.Identity  ← input[2]", "5: nn.CAddTable  ← {2, 4}", "← 7[1]"):
        assert part in out


def test_shared_layers_and_tied_weights_count_once(summary):
    first = linear()
    assert summary(chain(first, linear(first.weight.T), first)) == [
        "nn.Sequential 10",
        "0: nn.Linear weight 2x3 8",
        "1: nn.Linear weight 3x2 (tied to 0) 2",
        "2: nn.Linear (shared with 0)",
        "3 layers, 10 parameters",
    ]


def test_repeats_are_folded_and_still_counted(summary):
    blocks = [chain(linear(), layer("nn.Tanh")) for _ in range(4)]
    assert summary(chain(*blocks[:3], layer("nn.Sigmoid"), blocks[3])) == [
        "nn.Sequential 32",
        "0-2 (3 times): nn.Sequential 24",
        "0: nn.Linear weight 2x3 8",
        "1: nn.Tanh",
        "3: nn.Sigmoid",
        "4: nn.Sequential (laid out as 0) 8",
        "14 layers, 32 parameters",
    ]


def test_classes_without_a_converter_are_listed(summary):
    lines = summary(chain(layer("my.Odd", gain=2), layer("my.Odd", gain=3), layer("nn.GRU")))
    assert lines[1] == "0: my.Odd gain 2 [no converter]"
    assert lines[-2] == "my.Odd: no converter (2 layers)"
    assert lines[-1].startswith("nn.GRU: no converter: it is another project's class")


def test_every_network_of_a_checkpoint_is_shown(summary):
    checkpoint = {"nets": {"G": linear(), "D": layer("nn.Tanh")}, "epoch": 3}
    assert {"nets/G:", "nets/D:"} < set(summary(checkpoint))
    assert summary(checkpoint, "--key", "nets/D") == ["nets/D:", "nn.Tanh", "1 layer, 0 parameters"]


def test_text_from_the_file_stays_text(summary):
    lines = summary({"\x1b[1m": layer("my.\x1b[2J", **{"a\nb": "\x1b]0;x\x07"})})
    assert len(lines) == 4
    assert all(line.isprintable() for line in lines)


def test_a_deep_network_has_short_lines(cli, tmp_path):
    model = linear()
    for _ in range(3000):
        model = chain(model)
    t7fast.save(tmp_path / "deep.t7", model)
    lines = cli("summary", tmp_path / "deep.t7")[1].splitlines()
    assert lines[-1] == "3,001 layers, 8 parameters"
    assert max(map(len, lines)) < 120


@pytest.mark.parametrize("flags", [(), ("--key", "train/data")])
def test_a_file_without_a_network_is_refused(cli, flags):
    code, out, messages = cli("summary", FIXTURES / "train.t7", *flags)
    assert (code, out) == (1, "")
    assert "there is no network" in messages


def test_it_needs_no_torch():
    program = "import sys; from t7fast._cli import main; sys.exit(main(sys.argv[1:]) or 'torch' in sys.modules)"
    assert "SpatialConvolution" in run_python(program, "summary", FIXTURES / "models/vgg.t7")
