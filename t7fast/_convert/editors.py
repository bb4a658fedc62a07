"""The edits that the transcoder makes to nn's layers: for `--cpu`, and for 4-byte longs.

An *editor* says which classes it `concerns`, and gives the `edit` for an instance of one.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from .._decode.navigate import Navigator
from .._format.classes import NATIVE_CLASSES, lineage
from .._format.elements import STEMS
from .._lazy.handles import Handle
from .._lazy.tensor import LazyTensor
from .._lazy.values import LazyList, LazyObject, LazyTable, value_at
from .._read.document import Document
from ..nn._network.catalogue.classes import CLASSES
from ..nn._network.catalogue.facts import CPU_BUFFER_TYPES, TYPE_NAMES, UNINITIALIZED_LONGS, CpuCounterpart, inherited
from .edits import Changes, Edit, EmptyTensor, LongStorage, NewInstance, changes_to
from .transcode import storage_of

Fields = Mapping[Any, Any]

_TENSOR_RENAMES = {
    name.encode(): f"torch.{STEMS[spec.element]}{spec.kind.name.title()}".encode()
    for name, spec in NATIVE_CLASSES.items()
    if name.startswith(("torch.Cuda", "torch.Cl"))
}
_WIDENED_HALVES = {b"torch.CudaHalfTensor": b"torch.FloatTensor", b"torch.CudaHalfStorage": b"torch.FloatStorage"}

_GPU_PACKAGES = ("cudnn.", "inn.", "ccn2.", "fbcunn.")
_GPU_SUFFIXES = ("CUDA", "CuFFT")
_GPU_CLASSES = ("nn.DataParallelTable", "nn.DataParallel", "nn.ModelParallel", "nn.LookupTableGPU")
_CONTAINER_FIELDS = ("modules", "output", "gradInput", "train", "_type")
_SAMPLE_SOFTMAXES = ("cudnn.SoftMax", "cudnn.LogSoftMax")
_OUT_OF_PLACE_IN_NN = ("cudnn.Tanh", "cudnn.Sigmoid")
_MAKING_TENSORS = ("Linear", "Convolution", "Normalization", "Pooling")
_KEEPING_SHAPE = ("ReLU", "Tanh", "Sigmoid", "Threshold", "Dropout", "BatchNormalization", "Constant", "Identity")

MAX_SIZES = 64  # A longer storage is not the shape of a tensor.
MAX_NESTING = 8  # Of the Sequentials that are searched for the layer before a softmax.


def needs_gpu(class_name: str) -> bool:
    return class_name.startswith(_GPU_PACKAGES) or class_name.endswith(_GPU_SUFFIXES) or class_name in _GPU_CLASSES


class GpuToCpu:
    """Replaces GPU classes with their CPU counterparts, and leaves those whose results that could change."""

    def __init__(self, document: Document, class_names: list[str]) -> None:
        self._handle = Handle.of(document)
        self._navigator = Navigator(document.object_index, document.options.encoding)
        self._trimmed: set[int] = set()
        self._inputs_matter = any(name in _SAMPLE_SOFTMAXES + _OUT_OF_PLACE_IN_NN for name in class_names)
        self._gives_vectors: dict[int, bool | None] = {}  # By the number of a list of layers.
        self._takes_vectors: dict[int, bool] = {}  # By a layer's number, where the layers before it tell.
        self._has_unshared_input: set[int] = set()
        self.notes: list[str] = []
        self.renames = _TENSOR_RENAMES
        if "torch.CudaHalfTensor" in class_names and any("nn.Module" in lineage(name) for name in class_names):
            self.renames = _TENSOR_RENAMES | _WIDENED_HALVES
            self.notes.append("half tensors became float ones, since nn cannot compute with halves on the CPU")

    def concerns(self, class_name: str) -> bool:
        has_facts = inherited(CPU_BUFFER_TYPES, class_name) or inherited(TYPE_NAMES, class_name)
        is_searched = self._inputs_matter and class_name == "nn.Sequential"
        return bool(has_facts) or needs_gpu(class_name) or class_name == "nn.Sqrt" or is_searched

    def edit(self, number: int, class_name: str) -> Edit | None:
        fields: Fields = LazyObject(self._handle, number).__t7_fields__
        if not isinstance(fields, LazyTable):
            return None
        if class_name == "nn.DataParallelTable":
            return self._as_sequential(fields)
        if class_name == "nn.Sequential":
            self._note_inputs(fields.get("modules"))
        if needs_gpu(class_name):
            cpu = CLASSES[class_name].cpu if class_name in CLASSES else None
            if cpu is None or self._may_differ(number, class_name, fields):
                return None
            return _as_counterpart(cpu, class_name, fields)
        if class_name == "nn.Sqrt" and (tensor_class := self._cpu_type(fields.get("output"))):
            return _with_eps_added(fields, tensor_class)
        return Edit(changes_to(fields, self._retyped(class_name, fields)))

    def _may_differ(self, number: int, class_name: str, fields: Fields) -> bool:
        if "Log" not in class_name and _is(fields.get("algorithm"), "CUDNN_SOFTMAX_LOG"):
            return True
        if _is(fields.get("mode"), "CUDNN_POOLING_AVERAGE_COUNT_EXCLUDE_PADDING"):
            return True
        if class_name in _SAMPLE_SOFTMAXES:  # They normalize a whole image, and nn's each pixel.
            return not self._takes_vectors.get(number, _last_gave_vectors(fields))
        if class_name in _OUT_OF_PLACE_IN_NN:  # Another branch may rely on the overwritten input.
            return fields.get("inplace") is True and number not in self._has_unshared_input
        return "Pooling" in class_name and _last_window_may_differ(class_name, fields)

    def _note_inputs(self, layers: object, depth: int = 0) -> bool | None:
        """Note what each layer of a Sequential gets from those before it. A Sequential is edited before its layers.

        Returns whether it gives vectors, if that shows.
        """
        if not isinstance(layers, LazyList) or depth > MAX_NESTING:
            return None
        if layers.__t7_number__ in self._gives_vectors:
            return self._gives_vectors[layers.__t7_number__]
        self._gives_vectors[layers.__t7_number__] = None
        is_vector, name = None, ""
        for layer in layers:
            if not isinstance(layer, LazyObject):
                return None
            if name.removesuffix("MM").endswith(_MAKING_TENSORS):
                self._has_unshared_input.add(layer.__t7_number__)
            name = self._navigator.class_name(layer.__t7_number__)
            if name in _SAMPLE_SOFTMAXES and is_vector is not None:
                self._takes_vectors[layer.__t7_number__] = is_vector
            if name in ("nn.View", "nn.Reshape"):
                is_vector = getattr(layer.__t7_fields__.get("size"), "shape", None) == (1,) or None
            elif name == "nn.Linear" or "Spatial" in name:
                is_vector = name == "nn.Linear"
            elif name == "nn.Sequential":
                is_vector = self._note_inputs(layer.__t7_fields__.get("modules"), depth + 1)
            elif not name.endswith(_KEEPING_SHAPE):
                is_vector = None
        self._gives_vectors[layers.__t7_number__] = is_vector
        return is_vector

    def _as_sequential(self, fields: LazyTable) -> Edit | None:
        """A container of the first replica alone. Older files hold a replica for each GPU."""
        replicas = fields.get("modules")
        if not isinstance(replicas, LazyList) or replicas.__t7_number__ in self._trimmed:
            return None
        self._trimmed.add(replicas.__t7_number__)  # So that containers that share one list cost no more than it does.
        unused = [key for key in fields if isinstance(key, str) and key.isascii() and key not in _CONTAINER_FIELDS]
        tables = changes_to(fields, dict.fromkeys(key.encode() for key in unused))
        return Edit(tables | changes_to(replicas, dict.fromkeys(range(2, len(replicas) + 1))), b"nn.Sequential", 1)

    def _retyped(self, class_name: str, fields: Fields) -> Changes:
        changes: Changes = {}
        for key, stem in (inherited(CPU_BUFFER_TYPES, class_name) or {}).items():
            needed = None if stem is None else f"torch.{stem}Tensor".encode()
            if self._cpu_type(fields.get(key)) not in (None, needed):
                changes[key.encode()] = None if needed is None else EmptyTensor(needed)
        for key in inherited(TYPE_NAMES, class_name) or ():
            if isinstance(name := fields.get(key), str) and name.isascii() and name.encode() in self.renames:
                changes[key.encode()] = self.renames[name.encode()]
        return changes

    def _cpu_type(self, value: object) -> bytes | None:
        """The class that a GPU tensor becomes. None for any other value."""
        if not isinstance(value, LazyTensor):
            return None
        return self.renames.get(self._navigator.class_name(value.__t7_number__).encode())


def _as_counterpart(cpu: CpuCounterpart, class_name: str, fields: Fields) -> Edit | None:
    if any(not _is(fields.get(key, value), value) for key, value in cpu.fixed_settings.items()):
        return None
    changes: Changes = {key.encode(): value for key, value in cpu.needed_fields.items() if key not in fields}
    for key, source in cpu.copied_fields.items():
        if isinstance(value := fields.get(source), int | float):
            changes[key.encode()] = value
    name = cpu.name or f"nn.{class_name.partition('.')[2]}"
    return Edit(changes_to(fields, changes), name.encode(), cpu.version)


def _with_eps_added(fields: Fields, tensor_class: bytes) -> Edit:
    """nn.Sqrt adds its `eps` only on a GPU. On the CPU that takes a layer of its own."""
    eps = fields.get("eps")
    if not isinstance(eps, int | float) or eps == 0:
        return Edit({})
    module: Changes = {b"output": EmptyTensor(tensor_class), b"gradInput": EmptyTensor(tensor_class)}
    module |= {b"_type": tensor_class}
    add = NewInstance(b"nn.AddConstant", module | {b"constant_scalar": eps, b"inplace": False})
    layers: Changes = {1: add, 2: NewInstance(b"nn.Sqrt", module | {b"eps": 0})}
    return Edit(changes_to(fields, {b"eps": None, b"modules": layers}), b"nn.Sequential", 1)


def _last_window_may_differ(class_name: str, fields: Fields) -> bool:
    """nn drops a window that starts in the padding, and averages one that overhangs over fewer elements."""
    if fields.get("ceil_mode") is not True:
        return False
    for axis in "THW":
        size, step, pad = (fields.get(prefix + axis, 0) for prefix in ("k", "d", "pad"))
        if not all(isinstance(value, int | float) for value in (size, step, pad)):
            return True
        if (pad > 0 and step > size - pad) or ("Average" in class_name and step > 1):
            return True
    return False


def _last_gave_vectors(fields: Fields) -> bool:
    """Its `iSize` does not tell: a vector has that of an image of one pixel, and the next image may be larger."""
    output = fields.get("output")
    return isinstance(output, LazyTensor) and len(output.shape) in (1, 2) and 0 not in output.shape


def _is(value: object, wanted: float | str) -> bool:
    return isinstance(value, int | float | str) and value == wanted


class ScratchReset:
    """Resets those uninitialized longs of nn's layers that would not fit in 4 bytes."""

    def __init__(self, document: Document) -> None:
        self._document = document
        self._handle = Handle.of(document)
        self._navigator = Navigator(document.object_index, document.options.encoding)
        self._fits: dict[int, bool] = {}  # By storage, since any number of layers may share one.

    def concerns(self, class_name: str) -> bool:
        return inherited(UNINITIALIZED_LONGS, class_name) is not None

    def edit(self, number: int, class_name: str) -> Edit:
        fields = LazyObject(self._handle, number).__t7_fields__
        changes: Changes = {}
        for key, unset in (inherited(UNINITIALIZED_LONGS, class_name) or {}).items():
            value = fields.get(key)
            if self._is_too_wide(value) and (replacement := self._reset(value, unset)) is not None:
                changes[key.encode()] = replacement
        return Edit(changes_to(fields, changes))

    def _reset(self, value: Any, unset: slice) -> EmptyTensor | LongStorage | None:
        if self._storage_of(value) != value.__t7_number__:
            return EmptyTensor(b"torch.LongTensor") if unset == slice(None) else None
        if value.shape[0] > MAX_SIZES:
            return None
        sizes = np.array(value)
        sizes[unset] = np.where(sizes[unset] == sizes[unset].astype(np.int32), sizes[unset], 0)
        return LongStorage(sizes)

    def _storage_of(self, value: LazyTensor) -> int:
        with self._document:
            return storage_of(self._document.object_index, value.__t7_number__)

    def _is_too_wide(self, value: object) -> bool:
        if not isinstance(value, LazyTensor) or value.dtype != np.int64 or (number := self._storage_of(value)) < 0:
            return False
        if number not in self._fits:
            longs = np.asarray(value_at(self._handle, self._navigator.start(number)))
            self._fits[number] = bool(longs.min(initial=0) >= -(2**31) and longs.max(initial=0) < 2**31)
        return not self._fits[number]
