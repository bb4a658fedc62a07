"""The fixtures, and a canonical listing of loaded values to compare with the one that Torch7 printed."""

import zlib
from pathlib import Path

import numpy as np

import t7fast

ROOT = Path(__file__).resolve().parents[2]
FIXTURES = ROOT / "fixtures"
CASES = sorted((FIXTURES / "cases").glob("*.t7"))
SINGLE_CASES = [path for path in CASES if not path.name.startswith("several")]
SCALAR_ORDER = {bool: 0, int: 1, float: 1, str: 2}


def case(name):
    return FIXTURES / "cases" / f"{name}.t7"


def expected(path):
    return path.with_name(path.name.split(".")[0] + ".txt").read_text().splitlines()


def listing(*roots):
    return list(_lines(*roots))


def _lines(*roots):
    """One line per value, breadth first; `#n` numbers objects, so sharing and cycles show."""
    ids = {}
    order = []

    def describe(value):
        if value is None or isinstance(value, bool):
            return {None: "nil", True: "true", False: "false"}[value]
        if isinstance(value, (int, float)):
            return f"{value:.17g}"
        if isinstance(value, str):
            raw = value.encode("utf-8", "surrogateescape")
            return '"' + "".join(chr(c) if 32 <= c < 127 and c not in b'"\\' else f"\\{c:02x}" for c in raw) + '"'
        if id(value) not in ids:
            order.append(value)
            ids[id(value)] = len(order)
        return f"#{ids[id(value)]}"

    def entries(number, table):
        pairs = enumerate(table, 1) if isinstance(table, list) else table.items()
        pairs = [(k.value if isinstance(k, t7fast.Key) else k, v) for k, v in pairs]
        plain = [p for p in pairs if type(p[0]) in SCALAR_ORDER]
        plain.sort(key=lambda p: (SCALAR_ORDER[type(p[0])], describe(p[0]) if isinstance(p[0], str) else p[0]))
        yield from (f"#{number} [{describe(k)}] = {describe(v)}" for k, v in plain)
        others = [p for p in pairs if type(p[0]) not in SCALAR_ORDER]
        others.sort(key=lambda p: (ids.get(id(p[0]), 10**9), describe(p[1]) if type(p[1]) in SCALAR_ORDER else ""))
        yield from (f"#{number} [{describe(k)}] = {describe(v)}" for k, v in others)

    yield from (f"root = {describe(root)}" for root in roots)
    for number, value in enumerate(order, 1):
        if isinstance(value, np.ndarray):
            wide = np.asarray(value).astype({"f": "<f8", "c": "<c16"}.get(value.dtype.kind, "<i8"))
            if value.dtype.kind == "f":
                wide[np.isnan(wide)] = np.nan
            kind = "storage" if isinstance(value, t7fast.Storage) else "tensor"
            shape = ",".join(map(str, value.shape))
            yield f"#{number} {kind} {value.dtype.name} [{shape}] crc={zlib.crc32(wide.tobytes()):08x}"
        elif isinstance(value, t7fast.LuaFunction):
            yield f"#{number} function {describe(value.upvalues)}"
        elif isinstance(value, t7fast.TorchObject):
            yield f"#{number} object {t7fast.typename(value)} v{t7fast.class_version(value)}"
            if t7fast.typename(value) != "torch.Generator":
                yield from entries(number, t7fast.fields(value))
        else:
            yield f"#{number} table"
            yield from entries(number, value)
