"""A plain writer of every dialect that shares no code with t7fast, and can also write what Torch7 never would."""

import struct
from dataclasses import dataclass, field
from typing import Any

import numpy as np

DIALECTS = {
    "b64": {},
    "b32": {"long_size": 4},
    "be": {"order": ">"},
    "be32": {"order": ">", "long_size": 4},
    "ascii": {"ascii": True},
}
STEMS = {
    "uint8": "Byte", "int8": "Char", "int16": "Short", "int32": "Int", "int64": "Long",
    "float16": "Half", "float32": "Float", "float64": "Double", "complex64": "ZFloat", "complex128": "ZDouble",
}  # fmt: skip


@dataclass(eq=False)
class Table:
    """Pairs in exactly this order."""

    pairs: list = field(default_factory=list)


@dataclass(eq=False)
class Store:
    values: np.ndarray
    stem: str | None = None


@dataclass(eq=False)
class Tensor:
    store: Store | None
    sizes: tuple
    strides: tuple
    offset: int = 1
    stem: str | None = None


@dataclass(eq=False)
class Instance:
    """`payload` is the one object to write, or a function that is given the Writer."""

    name: str
    payload: Any = field(default_factory=dict)
    version: str | None = "V 1"


@dataclass(eq=False)
class Function:
    bytecode: bytes
    upvalues: Any
    tag: int = 8


def tensor_of(array, stem=None):
    array = np.ascontiguousarray(array)
    strides = tuple(int(np.prod(array.shape[axis + 1 :])) for axis in range(array.ndim))
    return Tensor(Store(array.reshape(-1), stem), array.shape, strides, stem=stem)


def vec(items, name="tds.Vec"):
    def payload(writer):
        writer.long(len(items))
        for item in items:
            writer.value(item)

    return Instance(name, payload, "V 0")


def hash_of(entries):
    def payload(writer):
        writer.long(len(entries))
        for key, value in entries.items():
            writer.value(key).value(value)

    return Instance("tds.Hash", payload, "V 0")


class Writer:
    def __init__(self, ascii=False, order="<", long_size=8, int_size=4, indices=None):
        self.ascii, self.order, self.long_size, self.int_size = ascii, order, long_size, int_size
        self.parts = []
        self.known = {}
        self.indices = iter(indices or range(1, 2**31))

    def getvalue(self):
        return b"".join(self.parts)

    def _number(self, code, text, value):
        self.parts.append(text % value if self.ascii else struct.pack(self.order + code, value))

    def int(self, *values):
        for value in values:
            self._number("i" if self.int_size == 4 else "q", b"%d\n", value)

    def long(self, value):
        self._number("i" if self.long_size == 4 else "q", b"%d\n", value)

    def double(self, value):
        self._number("d", b"%.17g\n", value)

    def raw(self, data):
        self.parts += [data, b"\n"] if self.ascii and len(data) else [data]

    def string(self, text):
        data = text.encode("utf-8", "surrogateescape") if isinstance(text, str) else text
        self.int(len(data))
        self.raw(data)

    def run(self, values):
        if values.dtype.kind == "c":
            for part in values.view(values.real.dtype):
                self.run(np.array([part]))
        elif values.itemsize == 1:
            self.raw(values.view(np.uint8).data)
        elif self.ascii:
            text = "%d" if values.dtype.kind == "i" else "%.17g" if values.itemsize == 8 else "%.9g"
            self.raw(" ".join(text % value for value in values.tolist()).encode())
        else:
            stored = {"int64": f"i{self.long_size}", "int32": f"i{self.int_size}"}.get(values.dtype.name, values.dtype)
            self.parts.append(values.astype(np.dtype(stored).newbyteorder(self.order), copy=False).view(np.uint8).data)

    def begin(self, tag, value):
        """Whether the object is new, so that its body has to follow."""
        is_new = id(value) not in self.known
        if is_new:
            self.known[id(value)] = next(self.indices), value
        self.int(tag, self.known[id(value)][0])
        return is_new

    def header(self, name, version="V 1"):
        if version is not None:
            self.string(version)
        self.string(name)

    def value(self, value):
        if value is None:
            self.int(0)
        elif isinstance(value, bool):
            self.int(5, int(value))
        elif isinstance(value, int | float):
            self.int(1)
            self.double(value)
        elif isinstance(value, str | bytes):
            self.int(2)
            self.string(value)
        elif isinstance(value, list | dict | Table):
            if self.begin(3, value):
                self._table(value)
        elif isinstance(value, Function):
            if value.tag == 6:
                self.int(6)
            if value.tag == 6 or self.begin(value.tag, value):
                self.string(value.bytecode)
                self.value(value.upvalues)
        elif self.begin(4, value):
            self._torch_object(tensor_of(value) if isinstance(value, np.ndarray) else value)
        return self

    def _table(self, table):
        pairs = table.pairs if isinstance(table, Table) else table.items() if isinstance(table, dict) else None
        self.int(len(table if pairs is None else pairs))
        for key, value in enumerate(table, 1) if pairs is None else pairs:
            self.value(key)
            self.value(value)

    def _torch_object(self, value):
        if isinstance(value, Store):
            self.header(f"torch.{value.stem or STEMS[value.values.dtype.name]}Storage")
            self.long(value.values.size)
            self.run(value.values)
        elif isinstance(value, Tensor):
            self._tensor(value)
        else:
            self.header(value.name, value.version)
            value.payload(self) if callable(value.payload) else self.value(value.payload)

    def _tensor(self, tensor):
        stem = tensor.stem or STEMS[tensor.store.values.dtype.name]
        self.header(f"torch.{stem}Tensor")
        sizes, strides = np.array(tensor.sizes, np.int64), np.array(tensor.strides, np.int64)
        if stem.startswith("Z"):
            self.value(Store(sizes)).value(Store(strides))
        else:
            self.int(len(sizes))
            self.run(sizes)
            self.run(strides)
        self.long(tensor.offset)
        self.value(tensor.store)


def encode(value, dialect="b64", **settings):
    return Writer(**DIALECTS[dialect], **settings).value(value).getvalue()


def write(path, value, dialect="b64"):
    with open(path, "wb") as file:
        file.writelines(Writer(**DIALECTS[dialect]).value(value).parts)
    return path
