"""Settings and Lua functions that a file added to a layer of a known class."""

import numpy as np
import pytest
import torch

from t7fast import LuaFunction, T7Error, torch_class
from t7fast.nn import to_torch
from t7fast.nn._network.bytecode import is_empty
from t7fast.nn._network.catalogue.classes import CLASSES
from t7fast.nn._network.catalogue.settings import SETTINGS

FUNCTION = LuaFunction(b"")
WINDOW = {"kW": 1, "kH": 1, "dW": 1, "dH": 1}
PADDED = WINDOW | {"kW": 3, "kH": 3, "padW": 1, "padH": 1}
LINEAR = {"weight": np.ones((2, 2), "f4")}


def inside(name, fields, **notes):
    return torch_class("nn.Sequential")(modules=[torch_class(name)(**fields)], **notes)


@pytest.mark.parametrize(
    ("name", "fields", "added", "value"),
    [
        ("nn.Normalize", {"p": 2}, "dim", 2),
        ("nn.SoftMax", {}, "temperature", 0.5),
        ("nn.Tanh", {}, "disabled", True),
        ("cudnn.SpatialMaxPooling", WINDOW, "dilationW", 2),
        ("nn.SpatialMaxPooling", WINDOW, "padMode", "reflect"),
        ("nn.SpatialMaxPooling", WINDOW, "dilation", [2, 2]),
        ("nn.SpatialUpSamplingNearest", {"scale_factor": 2}, "interpolation", "bicubic"),
        ("nn.Linear", LINEAR, "useWeight", False),
        ("nn.Linear", LINEAR, "weightMask", np.eye(2, dtype="f4")),
        ("nn.Tanh", {}, "weight", np.ones(1)),
        ("nn.LookupTable", LINEAR, "renorm", FUNCTION),
        ("nn.Copy", {}, "updateOutput", FUNCTION),
        ("nn.GPU", {"modules": [torch_class("nn.Tanh")()]}, "forward", FUNCTION),
    ],
)
def test_an_unknown_setting_is_refused_until_it_is_deleted(name, fields, added, value):
    model = inside(name, fields | {added: value})
    with pytest.raises(T7Error, match=rf"(?s)modules/0.*: {added}\n.*del layer.*register"):
        to_torch(model)
    del model.modules[0][added]
    assert isinstance(to_torch(model), torch.nn.Sequential)


def test_notes_buffers_and_bookkeeping_are_harmless():
    added = {
        "name": "fc8", "author": "me", "layerId": 3, "epoch": 9, "debug": True, "disabled": False, "inplace": True,
        "learningRate": 0.1, "lr_mult": 2, "weightDecay": 0.01, "optimState": {"t": 3, "m": np.ones(2)}, "padW": 0,
        "momFactor": 0.9, "maxOutNorm": 2, "dpnn_typename": "nn.Linear", "__shareGradInputKey": "first",
        "addBuffer": np.ones(3), "mode": "CUDNN_ACTIVATION_RELU", "fwdAlgType": 1, "inputSize": 2, "reset": FUNCTION,
        "dilation": [1, 1], "bias": False, "workspace_limit": 2**20, "lrmult": 2, "learningRates": 0.1, "fanIn": 2,
        "stdv": 0.1, "nParams": 4, "visited": True, "timestamp": 1.5e9,
    }  # fmt: skip
    model = inside("nn.Linear", LINEAR | added, imageCrop=224, mean=[0.4, 0.5], preprocess=FUNCTION)
    assert to_torch(model).train()(torch.ones(2)).tolist() == [2, 2]


def test_an_early_cosine_distance_that_has_run_converts():
    module = to_torch(inside("nn.CosineDistance", {"w1": 24, "w22": 25, "w2": 5, "w32": 25, "w3": 5}))
    assert module([torch.tensor([3.0, 4]), torch.tensor([4.0, 3])]).item() == pytest.approx(0.96)


@pytest.mark.parametrize(
    ("name", "fields", "result"),
    [
        ("cudnn.SpatialSoftMax", {}, 1 / 2),
        ("cudnn.SpatialSoftMax", {"mode": "CUDNN_SOFTMAX_MODE_INSTANCE"}, 1 / 8),
        ("cudnn.SpatialSoftMax", {"algorithm": "CUDNN_SOFTMAX_LOG"}, np.log(1 / 2)),
        ("cudnn.SoftMax", {"algorithm": "CUDNN_SOFTMAX_LOG"}, np.log(1 / 8)),
        ("nn.SoftMax", {"mode": "CUDNN_SOFTMAX_MODE_INSTANCE"}, 1 / 2),
        ("cudnn.SpatialAveragePooling", PADDED | {"mode": "CUDNN_POOLING_AVERAGE_COUNT_INCLUDE_PADDING"}, 4 / 9),
        ("cudnn.SpatialAveragePooling", PADDED | {"mode": "CUDNN_POOLING_AVERAGE_COUNT_EXCLUDE_PADDING"}, 1),
    ],
)
def test_the_modes_that_a_script_gave_to_cudnn_hold(name, fields, result):
    assert to_torch(inside(name, fields))(torch.ones(1, 2, 2, 2)).unique().tolist() == [pytest.approx(result)]


def test_many_masks_are_refused_without_reading_the_weight_for_each():
    with pytest.raises(T7Error, match="does not know: mask"):
        to_torch(inside("nn.Linear", LINEAR | {f"mask{number}": LINEAR["weight"] for number in range(11)}))


def test_settings_are_declared_only_for_classes_in_the_catalogue():
    assert set(SETTINGS) <= set(CLASSES)


# What string.dump gives, up to the end of the instructions where no more is needed. The functions are
# `function(self) return nil end` and `function(self) self.train = false end`.
@pytest.mark.parametrize(
    ("start", "empty", "setting"),
    [
        ("1b4c4a0100024061", "1c000102000000020a01002901000048010200000073656c660000030000",
         "27000102000100030b0100290101003a010000470001000a747261696e00000073656c660000040000"),
        ("1b4c4a0208024061", "1c000102000000020a01002b0100004c010200000073656c660000030000",
         "27000102000100030b01002b0101003d0100004b0001000a747261696e00000073656c660000040000"),
        ("1b4c75615100010408040800030000000000000040610001000000010000000001000202000000", "5e0000011e008000",
         "094040801e008000"),
        ("1b4c7561520001040804080019930d0a1a0a0100000001000000010002", "03000000440000005f0000011f008000",
         "020000000a4040801f008000"),
        ("1b4c7561530019930d0a1a0a04080408087856000000000000000000000028774000034061" "0100000001000000010002",
         "03000000440000006600000126008000", "020000000a40408026008000"),
    ],
)  # fmt: skip
def test_an_empty_function_is_recognized_in_each_lua(start, empty, setting):
    whole = bytes.fromhex(start + empty)
    assert (is_empty(LuaFunction(whole)), is_empty(LuaFunction(bytes.fromhex(start + setting)))) == (True, False)
    assert not any(is_empty(LuaFunction(whole[:size])) for size in range(len(start) // 2))
