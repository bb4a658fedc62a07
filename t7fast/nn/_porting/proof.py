"""Tries the weights in copies of the user's module, and hands them over only once the outputs agree."""

import copy
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from ..._base.errors import T7Error
from .._layers.overwriting import copied
from .._network.carried import carry_state
from .pairing import Pairing
from .recording import Recording

TOLERANCE = 1e-4  # As a share of an output's largest value. Both sides run on the same kernels.

# What a layer raises when its input does not fit.
MISFIT = (RuntimeError, ValueError, LookupError, TypeError, AttributeError, AssertionError)


def load_proven(module: nn.Module, network: nn.Module, paths: Mapping[nn.Module, str], example: Any) -> dict[str, str]:
    """`network` is converted from the file, and `paths` has the key path of each of its layers."""
    if any(tensor.is_meta for tensor in module.parameters()):
        raise ValueError("the module's weights are on the meta device, which holds no values")
    dtype = torch.float64 if any(tensor.dtype == torch.float64 for tensor in module.parameters()) else torch.float32
    arguments = _prepared(example if isinstance(example, tuple) else [example], dtype)
    network.to(dtype)

    def trial_copy() -> nn.Module:
        return copy.deepcopy(module).to("cpu", dtype).train(network.training)

    # Torch7 counts ids from 1. A port may do so too, or count from 0 as PyTorch does.
    has_ids = any(not tensor.is_floating_point() for tensor in flattened(arguments))
    failures: list[T7Error] = []
    for given in [arguments, _with_ids_from_one(arguments)] if has_ids else [arguments]:
        try:
            with Recording(network, paths) as recording:
                expected = _outputs(network, given if len(given) == 1 else [given])
        except MISFIT as error:
            failures.insert(0, T7Error(f"the file's network does not take the example: {error}"))
            continue
        try:
            pairing = Pairing(trial := trial_copy(), recording.layers)
            _outputs(trial, arguments)
            state, trial = pairing.state(), trial_copy()
            trial.load_state_dict(state, strict=False)
            _require_agreement(_outputs(trial, arguments), expected, pairing)
        except T7Error as error:
            failures.append(error)
        else:
            module.load_state_dict(state, strict=False)
            return {ours.name: theirs.name for ours, theirs in pairing.pairs.items()}
    raise failures[-1]


def flattened(value: Any) -> list[Tensor]:
    """The tensors of nested tables, depth first, as torch's exporters order them."""
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, list | tuple):
        return [tensor for item in value for tensor in flattened(item)]
    return [] if value is None else [torch.as_tensor(value)]


def _prepared(value: Any, dtype: torch.dtype) -> Any:
    if isinstance(value, list | tuple):
        return [_prepared(item, dtype) for item in value]
    if not isinstance(value, Tensor | np.ndarray):
        raise TypeError(f"example must be a tensor, or a list or tuple of tensors, not {type(value).__name__}")
    tensor = value.detach().cpu() if isinstance(value, Tensor) else torch.from_numpy(np.array(value))
    if not tensor.is_floating_point():
        return tensor
    if not tensor.any():  # Zeros would prove little: they hide every weight of the first layer.
        return torch.rand(tensor.shape, dtype=dtype, generator=torch.Generator().manual_seed(0))
    return tensor.to(dtype)


def _with_ids_from_one(value: Any) -> Any:
    if isinstance(value, list):
        return [_with_ids_from_one(item) for item in value]
    return value if value.is_floating_point() else value + 1


class _Output(NamedTuple):
    values: Tensor
    scores: Tensor  # What a final softmax was given, or else the values.
    ending: str  # "softmax", "log_softmax" or "".


class _SoftmaxWatch(TorchFunctionMode):
    def __init__(self) -> None:
        super().__init__()
        self.seen: list[_Output] = []

    def __torch_function__(self, function: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = function(*args, **(kwargs or {}))
        if args and (name := getattr(function, "__name__", "")) in ("softmax", "log_softmax"):
            self.seen.append(_Output(result, args[0], name))
        return result

    def traced_back(self, output: Tensor) -> _Output:
        for values, scores, ending in self.seen:
            if torch.equal(values.flatten(), output.flatten()):
                return _Output(output, scores.reshape(output.shape), ending)
        return _Output(output, output, "")


def _outputs(module: nn.Module, arguments: list[Any]) -> list[_Output]:
    """Each call starts a sequence, draws the same noise, and leaves the caller's generator as it was."""
    with torch.no_grad(), torch.random.fork_rng(devices=[]), carry_state(), _SoftmaxWatch() as watch:
        torch.default_generator.manual_seed(0)
        outputs = flattened(module(*copied(arguments)))
    return [watch.traced_back(output) for output in outputs]


def _require_agreement(ours: list[_Output], theirs: list[_Output], pairing: Pairing) -> None:
    """The module may give further outputs, such as a last state. A final softmax may be on one side only."""
    if len(ours) < len(theirs):
        raise pairing.error(f"it has {len(ours)} outputs, and the file's network {len(theirs)}")
    for number, (our, their) in enumerate(zip(ours, theirs, strict=False)):
        difference = _difference(our.scores, their.scores)
        if our.ending == their.ending or difference:  # A softmax that is spelled out is not seen, but has equal values.
            difference = _difference(our.values, their.values) or (difference if our.ending == their.ending else "")
        if difference:
            suspect = pairing.first_with_another_input()
            where = "" if suspect is None else f". The first layer to get another input is {suspect.title}"
            raise pairing.error(f"output {number} {difference}{where}", suspect)


def _difference(ours: Tensor, theirs: Tensor) -> str:
    if ours.squeeze().shape != theirs.squeeze().shape:  # Given a batch of one, Torch7's View drops the batch axis.
        return f"has the shape {tuple(ours.shape)}, not {tuple(theirs.shape)}"
    ours, theirs = ours.squeeze().double(), theirs.squeeze().double()
    scale = float(theirs.nan_to_num(0, 0, 0).abs().max())
    if scale == 0:
        return "proves nothing on this example, since the file's network gives only zeros or NaN"
    if torch.allclose(ours, theirs, rtol=0, atol=TOLERANCE * scale, equal_nan=True):
        return ""
    return f"is off by {float((ours - theirs).abs().max()):.3g}, where its values reach {scale:.3g}"
