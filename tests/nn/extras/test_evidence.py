"""What only a whole network shows: its mode, the kind of its instance normalization, binary weights, and its dtype."""

import copy

import numpy as np
import pytest
import torch
from support.listing import FIXTURES

import t7fast
from t7fast import T7Error, torch_class
from t7fast.nn import register, state_dict, to_torch
from t7fast.nn._network.fields import USER_CONVERTERS

CASES = t7fast.load(FIXTURES / "models/evidence.t7.xz")


def assert_computes(module, case):
    torch.testing.assert_close(module(torch.tensor(case["input"])), torch.tensor(case["output"]), rtol=1e-4, atol=1e-4)


def model_of(name):
    return copy.deepcopy(CASES[name]["model"])


def sequence(*layers):
    return torch_class("nn.Sequential")(modules=list(layers))


@pytest.fixture
def holder():
    """Makes layers of the user's own, whose converter calls `to_torch` on their body."""

    def make(body, **options):
        register("my.Holder")(lambda layer: to_torch(layer.body, **options))
        return torch_class("my.Holder")(body=body)

    yield make
    del USER_CONVERTERS["my.Holder"]


@pytest.mark.parametrize("name", sorted(name for name in CASES if not name.endswith(("nothing", "generator"))))
def test_the_default_is_the_authors_result(name):
    module = to_torch(CASES[name]["model"])
    module.load_state_dict({key: torch.from_numpy(value) for key, value in state_dict(CASES[name]["model"]).items()})
    assert_computes(module, CASES[name])


def test_a_generator_in_training_mode_needs_a_mode():
    with pytest.raises(T7Error, match=r"at model is a generator.*mode='train'.*mode='eval'"):
        to_torch(CASES["generator"])
    module = to_torch(CASES["generator"], mode="train")
    module(torch.rand(4, 2, 5, 5))  # It moves the running statistics, which this mode does not read.
    assert_computes(module, CASES["generator"])
    assert not to_torch(CASES["generator"], mode="eval").training


def test_other_networks_are_evaluated():
    evaluated, style = model_of("generator"), model_of("generator")
    evaluated.modules[1].train = evaluated.modules[3].train = False
    style.modules.append(torch_class("nn.MulConstant")(constant_scalar=150))
    assert [to_torch(model).training for model in (evaluated, style, model_of("xnor"))] == [False] * 3


def test_the_options_hold_inside_a_users_converter(holder):
    with pytest.raises(T7Error, match="generator"):
        to_torch(holder(model_of("generator")))
    assert_computes(to_torch(holder(model_of("generator")), mode="train"), CASES["generator"])
    assert_computes(to_torch(holder(model_of("scale_by_gradients"))), CASES["scale_by_gradients"])
    with pytest.raises(ValueError, match="outermost"):
        to_torch(holder(model_of("generator"), mode="train"))


@pytest.mark.parametrize("options", [{"mode": "test"}, {"instance_norm": True}])
def test_an_unknown_choice_is_refused(options):
    with pytest.raises(ValueError, match="must be"):
        to_torch(model_of("xnor"), **options)


@pytest.mark.parametrize("kind", ["normalize", "scale"])
def test_instance_normalization_without_evidence_needs_the_option(kind):
    case = CASES[f"{kind}_by_nothing"]
    with pytest.raises(T7Error, match=r"1 layer.*\n  modules/0/modules/1: .*='normalize'.*='scale'"):
        to_torch(sequence(case["model"], model_of(f"{kind}_by_nothing")))
    assert "1.weight" in state_dict(case)
    assert_computes(to_torch(case, instance_norm=kind), case)


@pytest.mark.parametrize("kind", ["normalize", "scale"])
def test_one_layers_evidence_holds_for_all(kind):
    module = to_torch(sequence(model_of(f"{kind}_by_nothing"), model_of(f"{kind}_by_gradients")))
    assert_computes(module[0], CASES[f"{kind}_by_nothing"])


def test_contradictory_evidence_is_refused():
    with pytest.raises(T7Error, match="both kinds"):
        to_torch(sequence(model_of("normalize_by_statistics"), model_of("scale_by_gradients")))


def test_gradients_that_were_never_written_are_no_evidence():
    model = model_of("scale_by_nothing")
    model.modules[0].gradWeight[...], model.modules[0].gradBias[...] = 1, [3e-12, 4.5e-41, 0]
    with pytest.raises(T7Error, match="does not show"):
        to_torch(model)


def test_binary_convolutions_keep_and_train_their_real_weights():
    model = model_of("xnor")
    convolution = to_torch(model)[1][2]
    np.testing.assert_array_equal(convolution.weight.detach(), model.modules[1].modules[2].weight)
    convolution(torch.ones(4, 3, 3)).sum().backward()
    assert convolution.weight.grad.unique().tolist() == [1]


def test_real_weights_after_a_sign_outside_xnor_nets_pattern_are_refused():
    block = model_of("xnor").modules[1]
    with pytest.raises(T7Error, match=r"modules/2: .*BinActiveZ"):
        to_torch(block)
    block.modules[2].weight = np.sign(block.modules[2].weight) / 2
    assert type(to_torch(block)[2]) is torch.nn.Conv2d


def test_mixed_dtypes_become_the_widest_and_stay_tied():
    narrow, linear = np.float32([[1, 2], [3, 4]]), torch_class("nn.Linear")
    module = to_torch(sequence(linear(weight=narrow), linear(weight=np.eye(2) / 3), linear(weight=narrow.T)))
    assert module(torch.tensor([3.0, 0], dtype=torch.float64)).tolist() == [10, 14]
    assert module[0].weight.data_ptr() == module[2].weight.data_ptr()


@pytest.mark.parametrize(("last_output", "result"), [([], 3), ([3, 3], 3), ([2, 2], 2)])
def test_an_undated_square_root_adds_eps_unless_its_last_output_shows_otherwise(last_output, result):
    root = torch_class("nn.Sqrt")(eps=5, output=np.float32(last_output))
    module = to_torch(sequence(torch_class("nn.Square")(output=np.float32([4, 4])), root))
    assert module(torch.tensor([2.0])).item() == result
