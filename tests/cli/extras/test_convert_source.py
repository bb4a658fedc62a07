"""A network leaves as PyTorch source, which computes what Torch7 computed in a process that has no t7fast."""

import ast
import importlib.util
import inspect
import os
import sys

import numpy as np
import pytest
import torch
from support.listing import FIXTURES
from support.system import run_python
from torch import nn

import t7fast
from t7fast import torch_class
from t7fast._convert.source import export, text
from t7fast._convert.source.helpers import Helpers, is_ours
from t7fast._convert.source.tables import parse_nested
from t7fast.nn import _layers, register, to_torch

MODELS = FIXTURES / "models"
HOSTILE = 'x"\'\'\'"""\\\n);raise SystemExit(7)#\r\u2028\u202e{0}'

WITHOUT_T7FAST = """
    import contextlib, runpy, sys
    from pathlib import Path

    sys.modules["t7fast"] = None
    import torch

    torch.set_num_threads(1)
    for path in sorted(Path(sys.argv[1]).glob("*.py")):
        source, (given, wanted) = runpy.run_path(str(path)), torch.load(path.with_suffix(".case"))
        model = source["load"]()
        with source.get("carry_state", contextlib.nullcontext)():
            got = model(given)
        torch.testing.assert_close(got, wanted, rtol=1e-4, atol=1e-4, equal_nan=True, msg=lambda why: f"{path}: {why}")
        print(path.stem)
"""


def layer(name, **fields):
    return torch_class(name)(**fields)


def sequential(*modules):
    return layer("nn.Sequential", modules=list(modules))


def linear(weight=None):
    weight = np.random.default_rng(0).normal(size=(3, 3)) / 2 if weight is None else weight
    return layer("nn.Linear", weight=weight, bias=np.ones(len(weight)))


def graph(*nodes):
    """Each node is a layer, and the positions of the nodes that it reads. Position 0 is the input."""
    data = [{"mapindex": []}]
    for module, *sources in nodes:
        data.append({"module": module, "mapindex": [data[source] for source in sources]})
    stored = [{"data": each} for each in data]
    return layer("nn.gModule", forwardnodes=stored, innode=stored[0], outnode=stored[-1], nInputs=1)


def each_array(function, value):
    return [each_array(function, item) for item in value] if isinstance(value, list) else function(value)


def tensors(value):
    return each_array(lambda array: torch.tensor(np.array(array)), value)


def shape_of(value):
    return f"[{' '.join(map(shape_of, value))}]" if isinstance(value, list) else ",".join(map(str, value.shape))


def imported(path):
    spec = importlib.util.spec_from_file_location("exported", path)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


@pytest.fixture(autouse=True)
def _one_thread():
    """On tiny networks, threads only wait for each other."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(threads)


@pytest.fixture
def convert(cli, tmp_path):
    """Runs the command on a network, or on a file. It gives the path of the source, or the error."""

    def run(model, *shapes, flags=(), name="net.py", fails=False):
        (tmp_path / "out").mkdir(exist_ok=True)
        if not isinstance(model, os.PathLike):
            t7fast.save(tmp_path / "net.t7", model)
            model = tmp_path / "net.t7"
        shapes = [part for shape in shapes for part in ("--input-shape", shape)]
        code, out, messages = cli("convert", model, tmp_path / "out" / name, *shapes, *flags)
        assert (bool(code), out) == (fails, ""), messages
        return messages if fails else tmp_path / "out" / name

    return run


def cases_in(value, name):
    if isinstance(value, dict) and {"model", "input", "output"} <= value.keys():
        yield name, value
    elif isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from cases_in(item, f"{name}-{key}")


def module_for(name, model):
    """As Torch7 ran it for this case."""
    if name.endswith("_by_nothing"):
        return to_torch(model, instance_norm="scale" if "scale" in name else "normalize")
    if name.startswith("training-"):
        return to_torch(model).train()
    return to_torch(model, mode="train" if name == "evidence-generator" else None)


def test_every_fixture_gives_torch7s_output_without_t7fast(tmp_path):
    names = []
    for path in sorted(MODELS.glob("*.t7*")):
        for name, case in cases_in(t7fast.load(path), path.name.partition(".")[0]):
            try:
                module = module_for(name, case["model"])
            except t7fast.T7Error:
                if name.startswith("reusing_networks-"):  # Some of these are there to be refused.
                    continue
                raise
            target, given = tmp_path / f"{name}.py", parse_nested(shape_of(case["input"]))
            export.export_source(case["model"], module, given, target, target.with_suffix(".pth"))
            torch.save(tensors([case["input"], case["output"]]), target.with_suffix(".case"))
            names.append(name)
    assert len(names) > 400
    assert sorted(run_python(WITHOUT_T7FAST, tmp_path).split("\n")) == sorted(names)


def test_all_the_layers_classes_can_be_copied_into_one_file():
    """So none needs NumPy or the rest of t7fast, and no two families use one name."""
    helpers = Helpers()
    families = [module for name, module in sys.modules.items() if name.startswith(f"{_layers.__name__}.")]
    kinds = {kind for family in families for kind in vars(family).values() if inspect.isclass(kind) and is_ours(kind)}
    names = [helpers.name_of(kind) for kind in kinds if issubclass(kind, nn.Module) and kind.__name__ != "Graph"]
    source, made = "\n\n".join([helpers.imports(), *helpers.definitions]), {}
    exec(source, made)
    assert len(names) > 100
    assert set(names) <= set(made)
    assert [word for word in ("TorchObject", "Not exported", "type: ignore", ">>>") if word in source] == []


def test_a_plain_network_is_only_standard_layers(convert):
    source = convert(MODELS / "vgg.t7", "1,3,16,20").read_text()
    assert "class " not in source
    assert "        nn.Conv2d(3, 4, kernel_size=3, padding=1),\n        nn.ReLU(),\n" in source
    assert "nn.Softmax(dim=-1)" in source


def test_a_standard_layer_that_stands_in_also_takes_one_sample(convert):
    case = t7fast.load(MODELS / "vgg.t7")
    model = imported(convert(MODELS / "vgg.t7", "1,3,16,20")).load()
    torch.testing.assert_close(model(tensors(case["input"][0])), tensors(case["output"][0]))


@pytest.mark.parametrize(
    ("name", "shape", "classes"),
    [
        ("resnet", "1,3,16,20", "Combine Concat ConcatTable Configured Container MulConstant"),
        ("siamese", "[1,5 1,5]", "Configured Container PairwiseDistance ParallelTable"),
    ],
)
def test_only_the_needed_classes_are_copied(convert, name, shape, classes):
    tree = ast.parse(convert(MODELS / f"{name}.t7", shape).read_text())
    assert sorted(node.name for node in tree.body if isinstance(node, ast.ClassDef)) == classes.split()


def test_a_graphs_wiring_can_be_read_and_edited(convert):
    path = convert(graph((linear(), 0), (layer("nn.Tanh"), 1), (layer("nn.CAddTable"), 2, 0)), "2,3")
    wiring = (
        '        linear1 = self["0"](x)\n        tanh1 = self["1"](linear1)\n        return self["2"]([tanh1, x])\n'
    )
    assert wiring in path.read_text()
    path.write_text(path.read_text().replace("[tanh1, x]", "[tanh1, linear1]"))
    model, x = imported(path).load(), torch.rand(2, 3, dtype=torch.float64)
    torch.testing.assert_close(model(x), model["0"](x).tanh() + model["0"](x))


@pytest.mark.parametrize(("name", "mode"), [("resnet", "train"), ("unet", "train"), ("unet", "eval"), ("lstm", "eval")])
def test_it_trains_as_the_module_does(convert, name, mode):
    case = t7fast.load(MODELS / f"{name}.t7")
    path = convert(MODELS / f"{name}.t7", shape_of(case["input"]), flags=["--mode", mode])
    models = imported(path).load(), to_torch(case["model"], mode=mode)
    torch.testing.assert_close(*(model.state_dict() for model in models), rtol=0, atol=0)
    for model in models:
        assert {part.training for part in model.modules()} == {mode == "train"}
        output = model(tensors(case["input"]))
        (output[-1] if isinstance(output, list) else output).square().mean().backward()
        torch.optim.SGD(model.parameters(), 0.1).step()
    torch.testing.assert_close(*(model.state_dict() for model in models))


def test_dtype_ties_and_shared_layers_stay(convert):
    weight, twice = np.arange(6.0).reshape(2, 3) / 9, linear()
    network = sequential(linear(weight), linear(weight.T), twice, layer("nn.Tanh"), twice, linear(weight))
    model = imported(convert(network, "3")).load()
    assert {each.dtype for each in model.parameters()} == {torch.float64}
    assert model[2] is model[4]
    assert model[5].weight is model[0].weight
    with torch.no_grad():
        model[0].weight += 1
    assert model[1].weight.tolist() == (weight.T + 1).tolist()


def test_a_converter_of_standard_layers_is_written_with_what_it_froze(convert):
    @register("my.Block")
    def block(given):
        module = nn.Sequential(nn.Linear(3, 4), nn.BatchNorm1d(4, momentum=None), nn.GELU("tanh"), nn.LayerNorm(4))
        module.append(nn.GRU(4, 2, num_layers=2, bias=False))
        module[0].bias.requires_grad_(False)
        module[1].requires_grad_(False)
        return module

    path = convert(sequential(layer("my.Block")), "2,3")
    frozen = [name for name, each in imported(path).load().named_parameters() if not each.requires_grad]
    assert frozen == ["0.0.bias", "0.1.weight", "0.1.bias"]
    assert "nn.GRU(4, 2, num_layers=2, bias=False)" in path.read_text()


class Mine(nn.Module):
    def forward(self, x):
        return x


def hooked():
    module = nn.Tanh()
    module.register_forward_hook(lambda module, arguments, output: output * 2)
    return module


def patched():
    module = nn.Tanh()
    module.forward = torch.sigmoid
    return module


@pytest.mark.parametrize("make", [Mine, hooked, patched, lambda: nn.Sequential(nn.Tanh(), Mine())])
def test_any_other_converter_is_refused_with_its_path(convert, tmp_path, make):
    register("my.Layer")(lambda given: make())
    message = convert({"net": sequential(linear(), sequential(layer("my.Layer")))}, "3", fails=True)
    assert "cannot write net/modules/1/modules/0: my.Layer as source" in message
    assert os.listdir(tmp_path / "out") == []


def test_text_from_the_file_stays_text(convert):
    @register(HOSTILE)
    def named(given):
        module, part = nn.Sequential(), nn.Linear(3, 3).double()
        for name in given.names:
            module.add_module(name, nn.Linear(3, 3).double())
            module.get_submodule(name).weight = part.weight
            setattr(part, name, name)
        return module.append(part)

    names = [HOSTILE, "class", "\ufb01", "__x", "a b"]
    network = sequential(layer(HOSTILE, names=names), linear())
    network["name"] = HOSTILE
    name = "net.py" if sys.platform == "win32" else HOSTILE + ".py"
    path = convert({HOSTILE: network}, "3", name=name)
    model = imported(path).load()
    assert list(model[0]._modules)[:-1] == names
    assert [getattr(model[0][-1], name) for name in names] == names
    assert path.read_text().isascii()
    assert "SystemExit" not in {getattr(node, "id", None) for node in ast.walk(ast.parse(path.read_text()))}


def test_a_key_from_the_file_is_a_literal(tmp_path):
    module = to_torch(layer("nn.SelectTable", index=HOSTILE))
    (tmp_path / "net.py").write_text(text.source_of(module, export.Observation(module), "a table", False))
    assert imported(tmp_path / "net.py").build()({HOSTILE: 5}) == 5


def test_numbers_that_have_no_literal(convert):
    model = imported(convert(layer("nn.Threshold", threshold=0.5, val=-np.inf), "9")).load()
    assert model(torch.tensor([0.0, 1.0])).tolist() == [-np.inf, 1]


def test_deep_nesting_stays_within_pythons_limits(convert):
    network = linear()
    for _ in range(60):
        network = sequential(layer("nn.ConcatTable", modules=[network, layer("nn.Tanh")]), layer("nn.CAddTable"))
    path, x = convert(network, "3"), torch.ones(3, dtype=torch.float64)
    assert max(map(len, path.read_text().splitlines())) <= 120
    torch.testing.assert_close(imported(path).load()(x), to_torch(network)(x))


def test_a_large_graph_has_two_lines_for_each_node(convert):
    nodes = [(layer("nn.CMaxTable"), at, at - 1) if at % 2 else (linear(), at) for at in range(1000)]
    assert 2000 < len(convert(graph(*nodes), "3").read_text().splitlines()) < 2100


def test_what_is_shared_or_repeated_is_written_once(convert):
    shared = sequential(linear(), layer("nn.Tanh"))
    for _ in range(10):
        shared = sequential(shared, shared)
    blocks = [sequential(linear(), layer("nn.Tanh"), layer("nn.Sigmoid")) for _ in range(50)]
    source = convert(sequential(shared, *blocks), "3").read_text()
    assert (source.count("nn.Linear"), source.count("nn.Sigmoid")) == (2, 1)
    assert " for _ in range(50)]" in source


def test_tables_within_the_input(convert):
    network = sequential(layer("nn.ParallelTable", modules=[layer("nn.CAddTable"), linear()]), layer("nn.CMulTable"))
    assert "[[(3,), (3,)], (3,)]" in convert(network, "[3 3]", "3").read_text()
    assert "only .py takes a table" in convert(network, "[3 3]", "3", name="net.pt2", fails=True)


@pytest.mark.parametrize("shape", ["[3", "[3]]", "[]", "[3] 3", "[x]", "[" * 99 + "3" + "]" * 99])
def test_a_malformed_table_is_refused(shape):
    with pytest.raises(ValueError, match="is not a"):
        parse_nested(shape)


def test_the_weights_are_plain_and_found_beside_the_source(convert, tmp_path):
    convert(linear(), "3").parent.rename(tmp_path / "moved")
    weights = torch.load(tmp_path / "moved/net.pth", weights_only=True)
    assert {type(each) for each in weights.values()} == {torch.Tensor}
    torch.testing.assert_close(imported(tmp_path / "moved/net.py").load().state_dict(), weights)


def test_the_weights_never_replace_the_input(convert, tmp_path):
    path = convert(linear(), "3").with_suffix(".pth")
    t7fast.save(path, linear())
    assert "which is IN" in convert(path, "3", flags=["--force"], fails=True)
    assert t7fast.typename(t7fast.load(path)) == "nn.Linear"


@pytest.mark.parametrize("existing", ["net.py", "net.pth"])
def test_neither_file_is_replaced_without_force(convert, tmp_path, existing):
    (tmp_path / "out").mkdir()
    (tmp_path / "out" / existing).write_text("mine")
    assert "--force" in convert(linear(), "3", fails=True)
    assert "does not take an input" in convert(linear(), "4", flags=["--force"], fails=True)
    assert {path.name: path.read_text() for path in (tmp_path / "out").iterdir()} == {existing: "mine"}
    assert imported(convert(linear(), "3", flags=["--force"])).load().bias.tolist() == [1, 1, 1]


@pytest.mark.parametrize(
    ("old", "new"), [("nn.Tanh()", "nn.Sigmoid()"), ("    return model\n", "    return model.requires_grad_(False)\n")]
)
def test_source_that_differs_from_the_module_is_not_kept(convert, tmp_path, monkeypatch, old, new):
    monkeypatch.setattr(export, "source_of", lambda *arguments: text.source_of(*arguments).replace(old, new))
    assert "the export differs" in convert(sequential(linear(), layer("nn.Tanh")), "3", fails=True)
    assert os.listdir(tmp_path / "out") == []


def test_a_step_comes_with_its_own_carry_state(convert):
    case = t7fast.load(MODELS / "element_rnn.t7.xz")["fast_lstm"]
    source = imported(convert(case["model"].modules[0], shape_of(case["input"][0])))
    model = source.load()
    with source.carry_state():
        torch.testing.assert_close([model(x) for x in tensors(case["input"])], tensors(case["output"]))


def test_recurrent_networks_with_dropout_are_checked_in_training_mode(convert):
    case = t7fast.load(MODELS / "element_rnn.t7.xz")["fast_lstm"]
    lazy, plain = (layer("nn.Dropout", p=0.5, v2=True, lazy=is_lazy) for is_lazy in (True, False))
    step = sequential(lazy, case["model"].modules[0], plain, layer("nn.Dropout", p=0.2, v2=True))
    network = layer("nn.Sequencer", module=step, modules=[step])
    path = convert(network, shape_of(case["input"]), flags=["--mode", "train"])
    assert imported(path).load().training
    assert "torch.tensor(" not in path.read_text()  # No mask from the check.
