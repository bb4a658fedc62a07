"""Puts a network's weights into a class of the user's. All but this file import torch."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Literal

from ..._base.errors import import_extra
from .._network.search import find_model

if TYPE_CHECKING:
    import torch


def load_into(
    module: torch.nn.Module,
    source: Any,
    example: Any,
    *,
    mode: Literal["eval", "train"] = "eval",
    instance_norm: Literal["normalize", "scale"] | None = None,
) -> dict[str, str]:
    """Copy a Torch7 network's weights into your own module, and prove it by the outputs.

    Layers with weights are paired in the order in which they run on `example`. Where branches run in another order,
    a layer is paired with the one that gets the same input.

    Args:
        module: Your port of the network. Only its weights and running statistics change.
        source: As for `to_torch`.
        example: An input of `module`. A tuple holds several arguments.
        mode: The mode in which the two must agree. "train" is for a port that keeps no running statistics.
        instance_norm: As for `to_torch`.

    Returns:
        For each of the module's layers with weights, its name and the key path of the layer that they came from.

    Raises:
        T7Error: The layers or the outputs differ. It shows both sides, and `module` is as it was.

    >>> import torch
    >>> layer = t7fast.torch_class("nn.Linear")(weight=np.float32([[1, 2]]), bias=np.float32([3]))
    >>> port = torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Linear(2, 1))
    >>> t7fast.nn.load_into(port, t7fast.torch_class("nn.Sequential")(modules=[layer]), torch.rand(4, 2))
    {'1': 'modules/0'}
    """
    if not isinstance(module, import_extra("torch", "torch", "t7fast.nn.load_into").nn.Module):
        raise TypeError(f"module must be a torch.nn.Module, not {type(module).__name__}")
    if mode not in ("eval", "train"):
        raise ValueError(f"mode must be 'eval' or 'train', not {mode!r}")
    if instance_norm not in (None, "normalize", "scale"):
        raise ValueError(f"instance_norm must be 'normalize', 'scale' or None, not {instance_norm!r}")
    from .._layers.conversion import Conversion
    from .proof import load_proven

    conversion = Conversion(mode=mode, instance_norm=instance_norm)
    network = conversion.run(*find_model(source)).train(mode == "train")
    return load_proven(module, network, conversion.paths, example)
