"""Torch7 networks in PyTorch. Only `to_torch`, `load_into` and `sample` import torch."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Literal, TypeVar

from .._base.errors import import_extra
from ._network.carried import carry_state
from ._network.checkpoints import read_checkpoint
from ._network.fields import USER_CONVERTERS
from ._network.search import find_model, loaded
from ._network.state import collect_state
from ._porting import load_into

if TYPE_CHECKING:
    import torch
    from numpy.typing import NDArray

__all__ = ["carry_state", "load_into", "register", "sample", "state_dict", "to_torch"]

_Converter = TypeVar("_Converter", bound=Callable[[Any], Any])


def to_torch(
    source: Any,
    *,
    mode: Literal["eval", "train"] | None = None,
    instance_norm: Literal["normalize", "scale"] | None = None,
) -> torch.nn.Module:
    """Convert a Torch7 network to a PyTorch module that computes the same.

    Args:
        source: A path, a loaded or lazy module, or a table that holds exactly one network.
        mode: The mode to leave the module in. None is "eval", except for a generator that was saved in training mode,
            which is refused: the scripts of pix2pix and DCGAN run theirs in "train".
        instance_norm: What `InstanceNormalization` does: "normalize", or only "scale" and shift, as under nn from
            August 2017 on. None goes by the evidence in the file.

    Returns:
        A trainable module. A Lua table goes in and out of it as a list.

    Raises:
        T7Error: Some layers have no converter. It lists them all. Or the file leaves `mode` or `instance_norm` open.

    >>> import torch
    >>> layer = t7fast.torch_class("nn.Linear")(weight=np.float32([[1, 2]]), bias=np.float32([3]))
    >>> t7fast.nn.to_torch(layer)(torch.ones(2)).tolist()
    [6.0]
    """
    if mode not in (None, "eval", "train"):
        raise ValueError(f"mode must be 'eval', 'train' or None, not {mode!r}")
    if instance_norm not in (None, "normalize", "scale"):
        raise ValueError(f"instance_norm must be 'normalize', 'scale' or None, not {instance_norm!r}")
    import_extra("torch", "torch", "t7fast.nn.to_torch")
    from ._layers.conversion import convert_model

    return convert_model(*find_model(source), mode, instance_norm)


def state_dict(source: Any) -> dict[str, NDArray[Any]]:
    """Read a network's weights as NumPy arrays. It needs no torch, and takes layers that have no converter too.

    Args:
        source: As for `to_torch`.

    Returns:
        Copies of the weights, named and shaped as in `to_torch(source).state_dict()`. Tied ones are one array.

    >>> layer = t7fast.torch_class("nn.Linear")(weight=np.ones((4, 2)), bias=np.zeros(4))
    >>> weights = t7fast.nn.state_dict(t7fast.torch_class("nn.Sequential")(modules=[layer]))
    >>> {name: weight.shape for name, weight in weights.items()}
    {'0.weight': (4, 2), '0.bias': (4,)}
    """
    return collect_state(find_model(source)[0])


def sample(
    source: Any, start: str = "", *, length: int = 200, temperature: float = 1.0, seed: int | None = None
) -> str:
    """Generate text from a checkpoint of torch-rnn or char-rnn.

    Args:
        source: The checkpoint, as a path or as loaded.
        start: The text to go on from.
        length: The number of tokens, with those of `start`.
        temperature: Higher is more varied. 0 takes the likeliest token each time.
        seed: Makes the text repeatable.

    Returns:
        `start`, and what the model adds to it.

    >>> text = t7fast.nn.sample("fixtures/models/torch_rnn.t7", "ab", length=30, seed=1)
    >>> text[:2], len(text)
    ('ab', 30)
    """
    if not isinstance(start, str):
        raise TypeError(f"start must be a str, not {type(start).__name__}")
    if operator.index(length) < 0:
        raise ValueError(f"length must be 0 or more, not {length}")
    if not 0 <= temperature < math.inf:
        raise ValueError(f"temperature must be finite, and 0 or more, not {temperature}")
    import_extra("torch", "torch", "t7fast.nn.sample")
    from ._layers.sampling import sample_text

    return sample_text(read_checkpoint(loaded(source)), start, length, temperature, seed)


def register(name: str) -> Callable[[_Converter], _Converter]:
    """Supply the converter for a Torch class, as a decorator.

    Args:
        name: The exact class name. Subclasses do not inherit the converter, and it replaces any built-in one.

    Returns:
        A decorator for a function that turns a loaded layer into a `torch.nn.Module`. That function may call
        `to_torch` on the layers inside.

    >>> import torch
    >>> @t7fast.nn.register("example.Clip")
    ... def clip(layer):
    ...     return torch.nn.Hardtanh(-layer.limit, layer.limit)
    >>> t7fast.nn.to_torch(t7fast.torch_class("example.Clip")(limit=2))
    Hardtanh(min_val=-2, max_val=2)
    """
    if not isinstance(name, str):
        raise TypeError('register takes the name of a class, as in @register("nn.MyLayer")')

    def add(converter: _Converter) -> _Converter:
        USER_CONVERTERS[name] = converter
        return converter

    return add
