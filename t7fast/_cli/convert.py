"""`t7fast convert`: to another .t7 file, to another format, or a network out of Torch7."""

import os
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from contextlib import ExitStack
from typing import Any, BinaryIO

from .._base.errors import import_extra
from .._base.options import Options
from .._base.progress import ProgressBar
from .._base.text import escape
from .._convert.flat import write_npz, write_safetensors
from .._convert.hdf5 import write_hdf5
from .._convert.json_text import write_json
from .._convert.one_array import write_csv, write_npy
from .._convert.parquet import write_parquet
from .._convert.plan import require_room
from .._convert.programs.shapes import names_in
from .._convert.selection import as_tree, part_at
from .._convert.source.tables import Nested, parse_nested
from .._convert.t7 import Settings, least_output_size, transcode
from .._convert.tree import Losses
from .._convert.weights import WEIGHT_WRITERS
from .._lazy.file import file_of
from .._read.document import Document
from .._write.output import is_stream, replacing, require_local, writing
from ..nn import state_dict, to_torch
from .common import CommandError, load_networks, look_up, read_whole, require_replaceable
from .process import report, tidy_on_signals
from .read_options import options_of

TREE_WRITERS = {
    ".npz": write_npz,
    ".safetensors": write_safetensors,
    ".h5": write_hdf5,
    ".hdf5": write_hdf5,
    ".json": write_json,
}
ARRAY_WRITERS = {".npy": write_npy, ".csv": write_csv}
ROW_WRITERS = {".parquet": write_parquet, **ARRAY_WRITERS}
FORMATS = ".t7, .npz, .safetensors, .h5, .json, .parquet, .npy or .csv, or for a network .pth, .py, .onnx or .pt2"
PROGRAM_SUFFIXES = (".py", ".onnx", ".pt2")
T7_SUFFIXES = (".t7", ".t7b", ".t7a", ".net", ".th", ".dat", ".bin", ".asc", ".ascii", ".model", "")


def add_parser(subparsers: Any) -> ArgumentParser:
    parser: ArgumentParser = subparsers.add_parser("convert", help="rewrite a file, or export it to another format")
    parser.add_argument("input", metavar="IN", help="a .t7 file, or - for standard input")
    parser.add_argument("output", metavar="OUT", help=f"ends in {FORMATS}")
    parser.add_argument("--force", action="store_true", help="replace OUT if it exists")
    parser.add_argument("--partial", action="store_true", help="if IN is truncated, write what precedes the cut")
    t7 = parser.add_argument_group("to .t7")
    dialect = t7.add_mutually_exclusive_group()
    dialect.add_argument("--ascii", action="store_true", help="write text, which Torch7 reads on any system")
    dialect.add_argument(
        "--long-size", type=int, choices=(4, 8), help="4 for Windows and 32-bit Torch7 (default: as IN)"
    )
    t7.add_argument("--cpu", action="store_true", help="turn GPU tensors into CPU ones, and cudnn layers into nn's")
    t7.add_argument(
        "--strip-functions", action="store_true", help="remove Lua functions, whose bytecode is not portable"
    )
    t7.add_argument("--contiguous", action="store_true", help="make strided tensors contiguous, so rows read fast")
    t7.add_argument("--align", action="store_true", help="pad to align storages, which some other readers reject")
    export = parser.add_argument_group("to other formats")
    export.add_argument(
        "--key", action="append", default=[], help="export only this part, such as train/data; once for each part"
    )
    _add_network_arguments(parser)
    parser.set_defaults(refuse=parser.error)
    return parser


def run(arguments: Namespace) -> int:
    require_local(arguments.output)  # First, since a URL's query would be quoted as its suffix.
    suffix = os.path.splitext(arguments.output)[1].lower()
    settings = Settings(*(getattr(arguments, name) for name in Settings._fields))
    is_network = _check_network_arguments(arguments, suffix)
    is_export = is_network or suffix in TREE_WRITERS or suffix in ROW_WRITERS
    if is_export and settings != Settings():
        flags = "--ascii, --long-size, --cpu, --strip-functions, --contiguous and --align"
        arguments.refuse(f"{flags} apply only to a .t7 output")
    if not is_export and suffix not in T7_SUFFIXES:
        arguments.refuse(f"OUT must end in {FORMATS}, not in {suffix!r}")
    if not is_export and arguments.key:
        arguments.refuse("--key applies only to an export, not to a .t7 output")
    if len(arguments.key) > 1 and (is_network or suffix in ARRAY_WRITERS):
        arguments.refuse(f"this export holds one {'network' if is_network else 'array'}, so it takes one --key")
    if not is_export and arguments.read_encoding is not None:
        arguments.refuse("--encoding applies only to an export: a .t7 output keeps the bytes of every string")
    if arguments.output == "-":
        arguments.refuse("OUT must be a file")
    require_replaceable(arguments.output, arguments.force)
    # The output is opened after the input is read, so that it gets none of the blame for that.
    with ExitStack() as output:
        read = _read_only_object if is_export else read_whole
        document = read(arguments.input, options_of(arguments, arguments.partial))
        output.enter_context(tidy_on_signals())
        if is_export:
            target = output.enter_context(replacing(arguments.output, arguments.force))
            if is_network:
                notes = _export_network(document, arguments, suffix, target, output)
            else:
                notes = _export(document, arguments, suffix, target)
        else:
            file = output.enter_context(writing(arguments.output, arguments.force))
            if isinstance(file.name, str) and file.name != arguments.output:  # A stream has no temporary file.
                require_room(file.name, least_output_size(document, settings))
            notes = _transcode(document, settings, file)
        del document  # OUT may be IN, and Windows cannot replace a file that is mapped.
    for note in notes:
        report("note", note)
    return 0


def _read_only_object(name: str, options: Options) -> Document:
    """An export holds one object, so a file with more is refused."""
    document = read_whole(name, options)
    if document.root_count > 1:
        raise CommandError(
            f"{document.source.name} has {document.root_count:,} top-level objects, and an export holds one. "
            "Pass --all-objects to take them as one list."
        )
    return document


def _transcode(document: Document, settings: Settings, file: BinaryIO) -> list[str]:
    size = document.source.memory.size if settings.ascii == document.dialect.ascii else None
    with ProgressBar(size) as bar:
        return transcode(document, lambda data: bar.update(file.write(data)), settings)


def _export(document: Document, arguments: Namespace, suffix: str, target: str) -> list[str]:
    losses = Losses()
    with file_of(document) as file:
        keys = dict.fromkeys(arguments.key or [""])
        parts = [part_at(file, key, look_up(file, key, keep_columns=True)) for key in keys]
        size = document.source.memory.size
        with ProgressBar(None if arguments.key or file.format.ascii else size) as bar:
            if suffix in ROW_WRITERS:
                ROW_WRITERS[suffix](file, parts, target, losses, bar.update)
            else:
                TREE_WRITERS[suffix](as_tree(parts, size), escape(parts[0].steps[-1]), target, losses, bar.update)
    return losses.notes()


def _add_network_arguments(parser: ArgumentParser) -> None:
    group = parser.add_argument_group("a network")
    group.add_argument(
        "--weights", action="store_true", help="write its PyTorch state dict, to .pth, .safetensors, .npz or .h5"
    )
    group.add_argument(
        "--input-shape",
        action="append",
        type=_shape,
        metavar="SHAPE",
        help="for .py, .onnx and .pt2, such as 1,3,224,224; once for each input. The batch axis is dynamic, or else "
        "those that have names, as in batch=1,3,height=224,width=224",
    )
    group.add_argument("--fixed", action="store_true", help="make no axis dynamic, as OpenCV and Core ML prefer")
    group.add_argument(
        "--mode", choices=("eval", "train"), help="train uses each batch's own statistics, and dropout (default: eval)"
    )
    group.add_argument(
        "--instance-norm",
        choices=("normalize", "scale"),
        help="what InstanceNormalization did in training, where the file does not show it",
    )


def _shape(text: str) -> Nested:
    try:
        return parse_nested(text)
    except ValueError as error:
        raise ArgumentTypeError(str(error)) from None


def _check_network_arguments(arguments: Namespace, suffix: str) -> bool:
    """Whether the output is a network's."""
    if arguments.weights and suffix not in WEIGHT_WRITERS:
        arguments.refuse("--weights needs an OUT that ends in .pth, .safetensors, .npz or .h5")
    if suffix in (".pth", ".pt") and not arguments.weights:
        arguments.refuse(f"{suffix} holds a network's state dict: pass --weights, or write the whole network to .pt2")
    if suffix in PROGRAM_SUFFIXES and not arguments.input_shape:
        arguments.refuse(f"{suffix} needs the shape of the network's input, as in --input-shape 1,3,224,224")
    if arguments.input_shape and suffix not in PROGRAM_SUFFIXES:
        arguments.refuse("--input-shape applies only to an OUT that ends in .py, .onnx or .pt2")
    if suffix != ".py" and any(isinstance(shape, list) for shape in arguments.input_shape or ()):
        arguments.refuse("only .py takes a table in --input-shape: give it once for each tensor")
    if (arguments.mode or arguments.instance_norm) and not arguments.input_shape:
        arguments.refuse("--mode and --instance-norm apply only to a whole network, which takes --input-shape")
    if arguments.fixed and suffix not in (".onnx", ".pt2"):
        arguments.refuse("--fixed applies only to an OUT that ends in .onnx or .pt2")
    if arguments.fixed and (names := names_in(arguments.input_shape)):
        arguments.refuse(f"--fixed leaves no axis dynamic, so --input-shape cannot name {names[0]}")
    return bool(arguments.weights or arguments.input_shape)


def _export_network(
    document: Document, arguments: Namespace, suffix: str, target: str, outputs: ExitStack
) -> list[str]:
    with file_of(document) as file:
        source = load_networks(file, arguments.key[0] if arguments.key else "")
        if suffix == ".py":
            return _export_source(source, arguments, target, outputs)
        if not arguments.weights:
            return _export_program(source, arguments, suffix, target, outputs)
        WEIGHT_WRITERS[suffix](state_dict(source), target)
    return []


def _export_source(source: Any, arguments: Namespace, target: str, outputs: ExitStack) -> list[str]:
    import_extra("torch", "torch", "writing .py")
    from .._convert.source.export import export_source

    if is_stream(arguments.output):
        raise CommandError("the weights go in a second file beside the .py, so OUT must be a file")
    path, shapes = os.path.splitext(arguments.output)[0] + ".pth", arguments.input_shape
    if os.path.realpath(path) == os.path.realpath(arguments.input):
        raise CommandError(f"the weights would replace {path}, which is IN. Give OUT another name")
    require_replaceable(path, arguments.force)
    weights = _open_side_file(path, arguments.force, outputs)
    module = to_torch(source, mode=arguments.mode, instance_norm=arguments.instance_norm)
    notes = export_source(source, module, shapes[0] if len(shapes) == 1 else shapes, target, weights)
    return [*notes, f"the weights are in {path}, which must stay beside the .py file"]


def _open_side_file(path: str, force: bool, outputs: ExitStack) -> str:
    if os.path.islink(path) or is_stream(path):
        raise CommandError(f"{path} is needed for the weights, and must be a plain file")
    return outputs.enter_context(replacing(path, force))


def _export_program(source: Any, arguments: Namespace, suffix: str, target: str, outputs: ExitStack) -> list[str]:
    for package in ("torch", "onnxscript", "onnxruntime") if suffix == ".onnx" else ("torch",):
        import_extra(package, "onnx" if suffix == ".onnx" else "torch", f"writing {suffix}")
    from .._convert.programs.export import export_program

    notes = []

    def side_file(ending: str) -> tuple[str, str]:
        if is_stream(arguments.output):
            raise CommandError(f"weights of over 2 GB go in a second file beside the {suffix}, so OUT must be a file")
        path = os.path.realpath(arguments.output) + ending
        notes.append(f"the weights are in {path}, which must stay beside the {suffix} file")
        return _open_side_file(path, arguments.force, outputs), os.path.basename(path)

    module = to_torch(source, mode=arguments.mode, instance_norm=arguments.instance_norm)
    return export_program(module, arguments.input_shape, suffix, target, side_file, arguments.fixed) + notes
