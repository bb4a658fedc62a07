"""`load_into` fills a class of the user's, and proves it by the outputs."""

import copy

import numpy as np
import pytest
import torch
from support.listing import FIXTURES
from torch import nn
from torch.nn import functional

import t7fast
from t7fast import T7Error, torch_class
from t7fast.nn import load_into, to_torch

MODELS = FIXTURES / "models"
generator = np.random.default_rng(0)


def random(*shape):
    return generator.standard_normal(shape, np.float32)


def layer(name, *modules, **fields):
    return torch_class(name if "." in name else f"nn.{name}")(
        **fields, **({"modules": list(modules)} if modules else {})
    )


def conv(inputs, outputs, size, kind="SpatialConvolution"):
    window = {"kW": size, "kH": size, "dW": 1, "dH": 1, "padW": size // 2, "padH": size // 2}
    weights = {"weight": random(outputs, inputs, size, size), "bias": random(outputs)}
    return layer(kind, nInputPlane=inputs, nOutputPlane=outputs, **window, **weights)


def norm(size, eps=1e-5):
    statistics = {"running_mean": random(size), "running_var": np.abs(random(size)) + 1}
    return layer("SpatialBatchNormalization", weight=random(size), bias=random(size), eps=eps, **statistics)


def linear(inputs, outputs):
    return layer("Linear", weight=random(outputs, inputs), bias=random(outputs))


def assert_ported(port, source, given):
    torch.testing.assert_close(port.eval()(given), to_torch(source, mode="eval")(given), rtol=1e-3, atol=1e-3)


def images():
    return torch.from_numpy(random(2, 4, 5, 5))


# Every convolution of the two branches but one has the same shape, and all their normalizations do.
BODY = layer("Sequential", conv(4, 4, 3), norm(4, eps=0.1), layer("ReLU"), conv(4, 4, 1), norm(4))
SHORTCUT = layer("Sequential", conv(4, 4, 1), norm(4))
RESIDUAL = layer("Sequential", layer("ConcatTable", BODY, SHORTCUT), layer("CAddTable"))


class Block(nn.Module):
    def __init__(self, shortcut_first=False, activation=functional.relu):
        super().__init__()
        self.downsample = nn.Sequential(nn.Conv2d(4, 4, 1, bias=False), nn.BatchNorm2d(4))
        self.conv1, self.bn1 = nn.Conv2d(4, 4, 3, padding=1, bias=False), nn.BatchNorm2d(4)
        self.conv2, self.bn2 = nn.Conv2d(4, 4, 1, bias=False), nn.BatchNorm2d(4)
        self.shortcut_first, self.activation = shortcut_first, activation

    def forward(self, x):
        shortcut = self.downsample(x) if self.shortcut_first else None
        body = self.bn2(self.conv2(self.activation(self.bn1(self.conv1(x)))))
        return body + (self.downsample(x) if shortcut is None else shortcut)


@pytest.mark.parametrize("make_example", [images, lambda: torch.zeros(1, 4, 5, 5), lambda: images().double().numpy()])
@pytest.mark.parametrize("shortcut_first", [False, True])
def test_a_residual_block_without_biases_and_with_another_eps(shortcut_first, make_example):
    port, seed = Block(shortcut_first), torch.get_rng_state()
    assert load_into(port, {"net": RESIDUAL}, make_example()) == {
        "conv1": "net/modules/0/modules/0/modules/0",
        "bn1": "net/modules/0/modules/0/modules/1",
        "conv2": "net/modules/0/modules/0/modules/3",
        "bn2": "net/modules/0/modules/0/modules/4",
        "downsample.0": "net/modules/0/modules/1/modules/0",
        "downsample.1": "net/modules/0/modules/1/modules/1",
    }
    assert port.training
    assert torch.equal(seed, torch.get_rng_state())
    assert_ported(port, RESIDUAL, images())


def with_unused_layer():
    port = Block()
    port.auxiliary = nn.Linear(2, 2)
    return port


@pytest.mark.parametrize(
    ("make", "source", "expected"),
    [
        (lambda: Block(activation=torch.tanh), RESIDUAL, r"off by .* another input is conv2(?s:.*)modules/3: Conv2d"),
        (Block, BODY, r"fit downsample.0(?s:.*)partner in the module:\n  downsample.0: Conv2d\(4, 4"),
        (with_unused_layer, RESIDUAL, "auxiliary did not run"),
        (Block, layer("Sequential", RESIDUAL, conv(4, 2, 1)), r"in the file:\n  modules/1: Conv2d\(4, 2"),
        (lambda: nn.Sequential(nn.Conv2d(4, 4, 1, bias=False)), conv(4, 4, 1), "0 has no bias"),
        (lambda: nn.Conv2d(4, 4, 3), conv(4, 4, 3), r"shape \(2, 4, 3, 3\), not \(2, 4, 5, 5\)"),
        (Block, conv(3, 4, 3), "does not take the example"),
    ],
)
def test_a_mismatch_shows_both_sides_and_changes_nothing(make, source, expected):
    port = make()
    before = copy.deepcopy(port.state_dict())
    with pytest.raises(T7Error, match=expected):
        load_into(port, source, images())
    torch.testing.assert_close(port.state_dict(), before, rtol=0, atol=0)
    assert all(part.training and not part._forward_pre_hooks for part in port.modules())


def test_a_linear_layer_fills_a_convolution_and_a_missing_bias_is_zero():
    flat = layer("View", size=np.array([100]), numElements=100)
    source = layer("Sequential", flat, linear(100, 6), layer("Tanh"), layer("Linear", weight=random(3, 6)))
    port = nn.Sequential(nn.Conv2d(4, 6, 5), nn.Tanh(), nn.Conv2d(6, 3, 1), nn.Flatten())
    assert load_into(port, source, images()) == {"0": "modules/1", "2": "modules/3"}
    assert_ported(port, source, images())


@pytest.mark.parametrize("ours", [nn.Identity(), nn.Softmax(1), nn.LogSoftmax(1)])
@pytest.mark.parametrize("theirs", ["Identity", "SoftMax", "LogSoftMax"])
def test_a_final_softmax_may_differ(ours, theirs):
    source, port = layer("Sequential", linear(3, 4), layer(theirs)), nn.Sequential(nn.Linear(3, 4), ours)
    load_into(port, source, random(2, 3))
    np.testing.assert_array_equal(port[0].weight.detach(), source.modules[0].weight)


@pytest.mark.parametrize("ending", [[nn.Softmax(0)], [nn.ReLU(), nn.Softmax(1)]])
def test_a_softmax_hides_no_difference(ending):
    saturating = layer("Linear", weight=np.float32([[100], [-100]]))
    with pytest.raises(T7Error, match="off by"):
        load_into(
            nn.Sequential(nn.Linear(1, 2), *ending), layer("Sequential", saturating, layer("SoftMax")), torch.ones(2, 1)
        )


class Siamese(nn.Module):
    def __init__(self, is_shared):
        super().__init__()
        self.left = nn.Linear(5, 3)
        self.right = self.left if is_shared else nn.Linear(5, 3)

    def forward(self, first, second):
        return (self.left(first).tanh() - self.right(second).tanh()).norm(dim=1)


@pytest.mark.parametrize("is_one_object", [False, True])
@pytest.mark.parametrize("is_shared", [False, True])
def test_shared_layers(is_shared, is_one_object):
    case, port = t7fast.load(MODELS / "siamese.t7"), Siamese(is_shared)
    if is_one_object:
        towers = case["model"].modules[0].modules
        towers[1].modules[0] = towers[0].modules[0]
    given = tuple(torch.tensor(each) for each in case["input"])
    assert list(load_into(port, case, given)) == (["left"] if is_shared else ["left", "right"])
    np.testing.assert_allclose(port(*given).detach(), case["output"], atol=1e-5)


class LanguageModel(nn.Module):
    def __init__(self, tokens, width, size, layers):
        super().__init__()
        self.embedding, self.decoder = nn.Embedding(tokens, width), nn.Linear(size, tokens)
        self.lstm = nn.LSTM(width, size, layers, batch_first=True)

    def forward(self, ids):
        steps, state = self.lstm(self.embedding(ids))
        return self.decoder(steps), state


def test_torch_rnns_lstm_and_ids_from_zero():
    case = t7fast.load(MODELS / "recurrent.t7.xz")["model_lstm"]
    model, ids = case["model"], torch.tensor(case["input"]).long() - 1
    port = LanguageModel(model.vocab_size, model.wordvec_dim, model.rnn_size, model.num_layers)
    assert list(load_into(port, model, ids)) == ["embedding", "lstm.l0", "lstm.l1", "decoder"]
    np.testing.assert_allclose(port(ids)[0].detach(), case["output"], atol=1e-5)


@pytest.mark.parametrize("kind", ["LSTM", "GRU"])
def test_cudnns_stacked_recurrent_layers(kind):
    port = getattr(nn, kind)(3, 4, 2, bidirectional=True)
    settings = {"inputSize": 3, "hiddenSize": 4, "numLayers": 2, "bidirectional": "CUDNN_BIDIRECTIONAL"}
    weight = random(sum(each.numel() for each in port.parameters()))
    source, given = (
        layer("cudnn.RNN", mode=f"CUDNN_{kind}", weight=weight, **settings),
        torch.from_numpy(random(5, 2, 3)),
    )
    assert list(load_into(port, source, given)) == ["l0", "l0_reverse", "l1", "l1_reverse"]
    torch.testing.assert_close(port(given)[0], to_torch(source)(given))


def generator_and_port(**settings):
    layers = conv(4, 4, 3, "SpatialFullConvolution"), norm(4), layer("Dropout", p=0.5, v2=True), layer("Tanh")
    source = layer("Sequential", *layers, train=True)
    for each in layers:
        each.train = True
    upwards = nn.ConvTranspose2d(4, 4, 3, padding=1, bias=False)
    return source, nn.Sequential(upwards, nn.BatchNorm2d(4, **settings), nn.Dropout(0.5), nn.Tanh())


@pytest.mark.parametrize("mode", ["eval", "train"])
def test_a_generator_needs_no_mode_and_the_proof_leaves_no_trace_in_its_statistics(mode):
    source, port = generator_and_port()
    load_into(port, source, images(), **({"mode": mode} if mode == "train" else {}))
    assert port[1].num_batches_tracked == 0
    assert_ported(port, source, images())


def test_a_port_without_running_statistics_agrees_only_in_training_mode():
    source, port = generator_and_port(track_running_stats=False)
    with pytest.raises(T7Error, match="off by"):
        load_into(port, source, images())
    assert load_into(port, source, images(), mode="train") == {"0": "modules/0", "1": "modules/1"}


class Normalization(nn.Module):
    def __init__(self):
        super().__init__()
        self.scale, self.shift = nn.Parameter(torch.ones(4, 1, 1)), nn.Parameter(torch.ones(4, 1, 1))

    def forward(self, x):
        return functional.instance_norm(x) * self.scale + self.shift


def test_weights_with_names_of_the_users_own():
    source = layer("InstanceNormalization", nOutput=4, weight=random(4), bias=random(4))
    port = Normalization()
    load_into(port, source, images(), instance_norm="normalize")
    np.testing.assert_array_equal(port.shift.detach().flatten(), source.bias)
