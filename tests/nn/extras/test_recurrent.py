"""torch-rnn, char-rnn and cudnn's recurrent layers."""

import copy
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from support.listing import FIXTURES

import t7fast
from t7fast import T7Error, torch_class
from t7fast.nn import carry_state, state_dict, to_torch

CASES = t7fast.load(FIXTURES / "models/recurrent.t7.xz")


def mapped(function, value):
    return [function(item) for item in value] if isinstance(value, list) else function(value)


def converted(name):
    return to_torch(CASES[name]["model"]), *(mapped(torch.tensor, CASES[name][key]) for key in ("input", "output"))


@pytest.mark.parametrize("name", CASES)
def test_each_call_gives_torch7s_output_from_a_zero_state(name):
    module, given, expected = converted(name)
    for _ in range(2):
        torch.testing.assert_close(module(given), expected)
    first = mapped(lambda batch: batch[:1], given)
    torch.testing.assert_close(module(first), mapped(lambda batch: batch[:1], expected))


@pytest.mark.parametrize("name", CASES)
def test_state_dict_pickle_and_backward(name):
    module, given, expected = converted(name)
    for weight in module.state_dict().values():
        weight.zero_()
    module.load_state_dict({key: torch.from_numpy(value) for key, value in state_dict(CASES[name]["model"]).items()})
    module = pickle.loads(pickle.dumps(module)).requires_grad_()
    output = module(given)
    torch.testing.assert_close(output, expected)
    (output[-1] if isinstance(output, list) else output).square().sum().backward()
    assert all(weight.grad.isfinite().all() for weight in module.parameters())


@pytest.mark.parametrize("name", ["model_lstm_batchnorm", "cell_lstm"])
def test_an_export_takes_another_batch_size(name):
    module, given, expected = converted(name)
    batch_axes = mapped(lambda _: {0: torch.export.Dim.DYNAMIC}, given)
    program = torch.export.export(module, (mapped(lambda batch: batch[:2], given),), dynamic_shapes=(batch_axes,))
    torch.testing.assert_close(program.module()(given), expected)


@pytest.mark.parametrize("name", ["lstm", "rnn"])
def test_weights_keep_their_stored_names_and_their_ties(name):
    first = CASES[name]["model"]
    second = copy.copy(first)
    pair = torch_class("nn.ConcatTable")(modules=[first, second])
    np.testing.assert_equal(state_dict(first), {"weight": first.weight, "bias": first.bias})
    module = to_torch(pair)
    assert module[0] is not module[1]
    assert [key for key, _ in module.named_parameters()] == ["0.weight", "0.bias"]


@pytest.mark.parametrize("steps", [1, 2])
@pytest.mark.parametrize("name", ["lstm", "rnn"])
def test_a_state_for_another_batch_is_refused(name, steps):
    module, given, _ = converted(name)
    with pytest.raises(ValueError, match="do not fit"):
        module([torch.zeros(1, 5).double(), given[:, :steps]])


@pytest.mark.parametrize("name", ["model_lstm_batchnorm", "model_rnn"])
def test_state_is_carried_only_inside_a_block(name):
    module, given, expected = converted(name)
    with carry_state() as states:
        module(given[:, :1]).sum().backward()
        with ThreadPoolExecutor(1) as other_thread:
            torch.testing.assert_close(other_thread.submit(module, given).result(), expected)
    torch.testing.assert_close(module(given), expected)
    for branch in (dict(states), states):
        with carry_state(branch):
            rest = torch.cat([module(given[:, 1:3]), module(given[:, 3:])], 1)
        torch.testing.assert_close(rest, expected[:, 1:])
        rest.sum().backward()  # It would fail if it reached the first call's freed graph.


@pytest.mark.parametrize(
    "fields",
    [
        pytest.param({"core": CASES["cell_lstm"]["model"], "lookup_table": CASES["lstm"]["model"]}, id="fork"),
        pytest.param(
            {"net": torch_class("nn.Sequential")(modules=[]), "rnn": CASES["lstm"]["model"], "idx_to_token": ["a"]},
            id="densecap",
        ),
    ],
)
def test_another_projects_language_model_is_refused(fields):
    stranger = torch_class("nn.LanguageModel")(vocab_size=1, rnn_size=5, seq_length=16, **fields)
    with pytest.raises(T7Error, match=r"nn\.LanguageModel: it is another project's class"):
        to_torch(stranger)
    with pytest.raises(T7Error, match="is not a checkpoint of torch-rnn"):
        t7fast.nn.sample({"model": stranger})


@pytest.mark.parametrize(
    ("name", "fields"),
    [("Embedding", {"outputSize": 2}), ("GloVeEmbedding", {"word2idx": {}}), ("GloVeEmbeddingFixed", {"word2idx": {}})],
)
def test_the_forks_embeddings_count_from_one(name, fields):
    weight = np.arange(6.0).reshape(3, 2)
    assert to_torch(torch_class(name)(weight=weight, **fields))(torch.tensor([3, 1])).tolist() == [[4, 5], [0, 1]]
    with pytest.raises(T7Error, match="another project's class"):
        to_torch(torch_class(name)(weight=weight))


def test_a_forks_extra_weights_and_views_are_refused():
    lstm = copy.deepcopy(CASES["lstm"]["model"])
    lstm.gain, lstm.gradGain = np.ones(5), np.zeros(5)
    with pytest.raises(T7Error, match="not know: gain"):
        to_torch(lstm)
    model = copy.deepcopy(CASES["model_lstm"]["model"])
    del model.view2
    with pytest.raises(T7Error, match="sizes may be stale"):
        to_torch(model)


def cudnn_layer(mode, weight, inputs, size, layers, directions=1, **fields):
    return torch_class("cudnn.RNN")(
        mode=f"CUDNN_{mode}",
        bidirectional="CUDNN_BIDIRECTIONAL" if directions == 2 else "CUDNN_UNIDIRECTIONAL",
        **{"weight": weight, "inputSize": inputs, "hiddenSize": size, "numLayers": layers, **fields},
    )


@pytest.mark.parametrize(
    ("mode", "gates", "checksum"),
    [("RNN_RELU", 1, 1.315793e6), ("RNN_TANH", 1, 6.319591e5), ("LSTM", 4, 5.749536e5), ("GRU", 3, 6.358978e5)],
)
def test_cudnn_layers_give_the_checksums_of_nvidias_sample(mode, gates, checksum):
    """cudnn.torch's tests quote them: 64 equal sequences, with ones for inputs, states and biases."""
    matrices, biases = np.full(4 * gates * 512**2, 512.0**-2, np.float32), np.ones(4 * gates * 512, np.float32)
    module = to_torch(cudnn_layer(mode, np.concatenate([matrices, biases]), 512, 512, 2))
    state = torch.ones(2, 1, 512)
    with carry_state({module: [state, state] if mode == "LSTM" else [state]}):
        output = module(torch.ones(20, 1, 512))
    assert 64 * output.sum().item() == pytest.approx(checksum, rel=1e-4)


@pytest.mark.parametrize(("mode", "kind"), [("RNN_TANH", torch.nn.RNN), ("GRU", torch.nn.GRU), ("LSTM", torch.nn.LSTM)])
def test_cudnn_packs_all_matrices_before_all_biases(mode, kind):
    torch.manual_seed(0)
    plain, given = kind(3, 2, num_layers=2, bidirectional=True, batch_first=True), torch.rand(4, 5, 3)
    places = ["l0", "l0_reverse", "l1", "l1_reverse"]
    names = [f"{what}_{part}_{place}" for what in ("weight", "bias") for place in places for part in ("ih", "hh")]
    packed = np.concatenate([plain.state_dict()[name].ravel() for name in names])
    layer = cudnn_layer(mode, packed, 3, 2, 2, directions=2, batchFirst=True, dropout=0.5)
    np.testing.assert_equal(state_dict(layer), {"weight": packed})
    module = pickle.loads(pickle.dumps(to_torch(layer)))
    torch.testing.assert_close(module(given), plain(given)[0])
    assert not torch.allclose(module.train()(given), plain(given)[0])
    module(given).sum().backward()
    assert module.weight.grad.any()
    with pytest.raises(ValueError, match=r"steps of the shape \(batch, 3\)"):
        module(torch.ones(4, 5, 7))


@pytest.mark.parametrize(
    ("fields", "reason"),
    [
        ({"hiddenSize": 2}, r"shape \(4,\), where \(10,\) would fit"),
        ({"inputMode": "CUDNN_OTHER_INPUT"}, "CUDNN_OTHER_INPUT"),
        ({"hiddenInput": np.ones((1, 1, 1))}, "from the state in hiddenInput"),
        ({"numLayers": 10**12}, "from 1 to 1000"),
    ],
)
def test_cudnn_settings_that_do_not_fit_are_named(fields, reason):
    layer = cudnn_layer("RNN_TANH", np.ones(4), 1, 1, 1, **fields)
    with pytest.raises(T7Error, match=reason):
        to_torch(layer)
    assert state_dict(layer).keys() == {"weight"}
