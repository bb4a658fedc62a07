"""Writes a traced program as .pt2 or .onnx, and runs what was written."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import torch
from torch.export import ExportedProgram

from ..._base.errors import import_extra
from ..plan import require_room
from ..weights import save_with_torch
from .rewriting import PINNED_NOISE
from .shapes import Shapes
from .tracing import Runner, runner_of

MAX_INLINE_WEIGHTS = 2_000_000_000  # A protobuf message ends at 2 GiB, and the graph needs some of that.

# The attributes of ONNX's random operators that make them give one number.
_UNIFORM, _NORMAL = {"low": PINNED_NOISE, "high": PINNED_NOISE}, {"mean": PINNED_NOISE, "scale": 1e-30}
_PINNED = {
    "RandomUniform": _UNIFORM,
    "RandomUniformLike": _UNIFORM,
    "RandomNormal": _NORMAL,
    "RandomNormalLike": _NORMAL,
}

# Opens a second output, named as the first plus a suffix. It gives a temporary path, and the final name in its folder.
SideFile = Callable[[str], tuple[str, str]]


@contextmanager
def written_pt2(program: ExportedProgram, shapes: Shapes, target: str, side_file: SideFile) -> Iterator[Runner]:
    require_room(target, sum({tensor.data_ptr(): tensor.nbytes for tensor in program.state_dict.values()}.values()))
    with open(target, "wb") as file:
        save_with_torch(torch.export.save, program, file)
    with open(target, "rb") as file:
        yield runner_of(torch.export.load(file).module())


@contextmanager
def written_onnx(program: ExportedProgram, shapes: Shapes, target: str, side_file: SideFile) -> Iterator[Runner]:
    onnx, ir, runtime = (import_extra(name, "onnx", "writing .onnx") for name in ("onnx", "onnx_ir", "onnxruntime"))
    inputs, outputs = _numbered("input", len(shapes)), _numbered("output", len(program.graph_signature.user_outputs))
    exported = torch.onnx.export(program, input_names=inputs, output_names=outputs, verbose=False)
    assert exported is not None
    model = exported.model
    _name_axes(model.graph, shapes)
    for node in model.graph.all_nodes():
        node.metadata_props.clear()  # Tracebacks, with the paths of this machine.
    size = sum(value.const_value.nbytes for value in model.graph.initializers.values() if value.const_value is not None)
    require_room(target, size)
    temporary, final_name = side_file(".data") if size > MAX_INLINE_WEIGHTS else (None, None)
    save = partial(ir.save, model, target, format="protobuf", external_data=temporary and os.path.basename(temporary))
    with _noise_pinned(model.graph, ir) as is_random:
        save()

    options = runtime.SessionOptions()
    options.log_severity_level = 4  # Its errors are raised too.
    session = runtime.InferenceSession(target, options, providers=["CPUExecutionProvider"])
    yield lambda given: session.run(
        None, {put.name: _as_array(each) for put, each in zip(session.get_inputs(), given, strict=True)}
    )

    if is_random:
        save()
    if final_name is not None:
        graph = onnx.load(target, format="protobuf", load_external_data=False)
        for entry in (entry for tensor in graph.graph.initializer for entry in tensor.external_data):
            if entry.key == "location":
                entry.value = final_name
        onnx.save(graph, target, format="protobuf")


@contextmanager
def _noise_pinned(graph: Any, ir: Any) -> Iterator[bool]:
    """Narrows each distribution to one number, so that a random output can be checked. Gives whether there is any."""
    kept = [(node, dict(node.attributes)) for node in graph.all_nodes() if node.op_type in _PINNED]
    for node, _ in kept:
        node.attributes.update({name: ir.AttrFloat32(name, value) for name, value in _PINNED[node.op_type].items()})
    yield bool(kept)
    for node, attributes in kept:
        node.attributes.clear()
        node.attributes.update(attributes)


def _name_axes(graph: Any, shapes: Shapes) -> None:
    """torch leaves names such as s77, and spells as a name any size that it has found to be fixed."""
    sizes = {
        str(traced): axis.name or axis.size
        for value, shape in zip(graph.inputs, shapes, strict=True)
        for traced, axis in zip(value.shape, shape, strict=True)
    }
    for value in (*graph.inputs, *(output for node in graph.all_nodes() for output in node.outputs)):
        if value.shape is not None:
            value.shape = type(value.shape)([sizes.get(str(size), size) for size in value.shape])


def _as_array(tensor: torch.Tensor) -> Any:
    return (tensor.float() if tensor.is_floating_point() else tensor).numpy()


def _numbered(name: str, count: int) -> list[str]:
    return [name] if count == 1 else [f"{name}{number}" for number in range(count)]
