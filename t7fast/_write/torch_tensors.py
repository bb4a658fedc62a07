"""PyTorch's tensors as arrays. torch is never imported: whoever has a tensor has done that."""

import sys
from typing import Any

import numpy as np

from .._base.errors import Unwritable


def is_torch_tensor(value: object) -> bool:
    return isinstance(value, getattr(sys.modules.get("torch"), "Tensor", ()))


def array_of(tensor: Any, cache: dict[Any, Any]) -> np.ndarray[Any, Any]:
    """Tensors that share a storage give arrays that share memory, if they come with the same `cache`."""
    torch = sys.modules["torch"]
    if tensor.is_meta or torch.nn.parameter.is_lazy(tensor):
        raise Unwritable("is a tensor that has no data yet")
    if tensor.is_quantized:
        raise Unwritable("is a quantized tensor; use its dequantize()")
    if tensor.is_nested:
        raise Unwritable("is a nested tensor; use its unbind()")
    if tensor.layout != torch.strided:
        raise Unwritable(f"is a tensor with the layout {tensor.layout}; use its to_dense()")
    dtype = tensor.dtype
    if dtype.is_floating_point and dtype not in (torch.float16, torch.float64):
        dtype = torch.float32  # It holds every bfloat16 and float8 exactly.
    elif dtype.is_complex and dtype != torch.complex128:
        dtype = torch.complex64
    try:
        plain = tensor.detach().resolve_conj().resolve_neg()
        if plain.dtype != dtype or not plain.is_cpu:
            storage = plain.untyped_storage()
            key = plain.device, storage.data_ptr(), storage.nbytes(), plain.dtype
            if key not in cache:  # It holds the storage, so that its address stays its own.
                cache[key] = storage, plain.new_empty(0).set_(storage).to("cpu", dtype)
            plain = cache[key][1].as_strided(plain.shape, plain.stride(), plain.storage_offset())
        array: np.ndarray[Any, Any] = plain.numpy()
    except (TypeError, RuntimeError) as error:
        raise Unwritable(f"is a {tensor.dtype} tensor that PyTorch cannot give as an array ({error})") from None
    return array
