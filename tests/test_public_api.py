"""Released names and signatures keep working. A change to this file may add to them, and nothing else."""

import inspect
import re
import shutil
from importlib import resources

import pytest
from support.system import run_python

import t7fast
import t7fast.compat
import t7fast.nn
from t7fast._base.options import Options

NAMES = {
    t7fast: "Column Dataset Field File Key LazyTensor LuaFunction NotT7Error Storage T7Error T7Warning TorchObject "
    "TruncatedError class_version compat dumps fields load load_all loads nn open register_class save torch_class "
    "typename walk",
    t7fast.nn: "carry_state load_into register sample state_dict to_torch",
    t7fast.compat: "torchfile",
    t7fast.compat.torchfile: "LuaFunction T7Reader T7ReaderException TorchObject add_storage_reader add_tensor_reader "
    "hashable_uniq_dict load register_handler type_handlers",
}
MEMBERS = {
    t7fast.Column: "all any argmax argmin dtype lengths max mean min nbytes ndim padded prod row_keys shape size std "
    "sum var",
    t7fast.File: "close format keys root",
    t7fast.LazyTensor: "all any argmax argmin dtype load max mean min nbytes ndim prod segments shape size std "
    "strides sum var windows",
    t7fast.Dataset: "batches from_fields from_files loader select split transform",
    t7fast.Field: "",
    t7fast.Key: "value",
    t7fast.LuaFunction: "bytecode upvalues",
    t7fast.TorchObject: "",
}
READ_KEYWORDS = (
    "mmap=None, long_size=None, int_size=4, byteorder=None, long_dtype=<class 'numpy.int64'>, encoding='utf-8', "
    "max_depth=5000000, max_decompressed_size=137438953472, storage_options=None, partial=False, cache=True"
)
SIGNATURES = {
    t7fast.Column.padded: "(self, rows, value=0)",
    t7fast.load: f"(source, *, {READ_KEYWORDS})",
    t7fast.loads: f"(buffer, *, {READ_KEYWORDS})",
    t7fast.load_all: f"(source, *, {READ_KEYWORDS})",
    t7fast.open: f"(path, *, all_objects=False, {READ_KEYWORDS})",
    t7fast.save: "(path, value, *, ascii=False, long_size=8, align=False)",
    t7fast.dumps: "(value, *, ascii=False, long_size=8, align=False)",
    t7fast.torch_class: "(name)",
    t7fast.register_class: "(name, parent=None, layout=None)",
    t7fast.typename: "(obj)",
    t7fast.class_version: "(obj)",
    t7fast.fields: "(obj)",
    t7fast.walk: "(value)",
    t7fast.Key: "(value)",
    t7fast.LuaFunction: "(bytecode, upvalues=None)",
    t7fast.T7Error: "(message, offset=None, path='')",
    t7fast.Dataset: f"(path, *keys, transform=None, axis=0, all_objects=False, {READ_KEYWORDS})",
    t7fast.Dataset.from_files: f"(paths, *keys, transform=None, all_objects=False, {READ_KEYWORDS})",
    t7fast.Dataset.from_fields: "(*fields, transform=None)",
    t7fast.Dataset.select: "(self, rows)",
    t7fast.Dataset.split: "(self, fraction, *, seed=0)",
    t7fast.Dataset.loader: "(self, batch_size, *, shuffle=False, seed=0, drop_last=False, bucket_by=None, start=0, "
    "**options)",
    t7fast.Field: "(source, *, dtype=None, from_one=False, mean=None, std=None, pad=None, default=MISSING, axis=None, "
    "rows=None, key_of=None, transform=None)",
    t7fast.LazyTensor.windows: "(self, size, step=1)",
    t7fast.LazyTensor.segments: "(self, starts, lengths)",
    t7fast.Dataset.batches: "(self, batch_size, *, shuffle=False, seed=0, drop_last=False, rank=0, world_size=1, "
    "indices=None, pad_value=None, start=0)",
    t7fast.nn.to_torch: "(source, *, mode=None, instance_norm=None)",
    t7fast.nn.load_into: "(module, source, example, *, mode='eval', instance_norm=None)",
    t7fast.nn.state_dict: "(source)",
    t7fast.nn.register: "(name)",
    t7fast.nn.sample: "(source, start='', *, length=200, temperature=1.0, seed=None)",
    t7fast.nn.carry_state: "(states=None)",
    t7fast.compat.torchfile.load: "(filename, **kwargs)",
    t7fast.compat.torchfile.T7Reader: "(fileobj, use_list_heuristic=True, use_int_heuristic=True, "
    "utf8_decode_strings=False, force_deserialize_classes=None, force_8bytes_long=False)",
}
READ_FLAGS = (
    "--all-objects --encoding --max-decompressed-size --max-depth --read-byteorder --read-int-size --read-long-size"
)
FLAGS = {
    "ls": "--depth --help --json --stats",
    "summary": "--help --key",
    "show": "--channels --count --force --help --image-shape",
    "check": "--help",
    "convert": "--align --ascii --contiguous --cpu --force --help --input-shape --key --long-size --partial "
    "--strip-functions --weights --fixed --instance-norm --mode",
}


def public(holder):
    return [name for name in dir(holder) if not name.startswith("_")]


@pytest.mark.parametrize("module", NAMES)
def test_names(module):
    assert sorted({*module.__all__, *(["compat", "nn"] if module is t7fast else [])}) == NAMES[module].split()
    assert all(hasattr(module, name) for name in NAMES[module].split())


def test_the_package_shows_nothing_else():
    assert public(t7fast) == NAMES[t7fast].split()


@pytest.mark.parametrize("kind", MEMBERS)
def test_members(kind):
    assert public(kind) == MEMBERS[kind].split()


@pytest.mark.parametrize("function", SIGNATURES)
def test_signatures(function):
    parameters = [each.replace(annotation=each.empty) for each in inspect.signature(function).parameters.values()]
    assert str(inspect.Signature(parameters)) == SIGNATURES[function]


@pytest.mark.parametrize("keyword", t7fast.load.__kwdefaults__)
def test_each_keyword_is_checked(t7_file, keyword):
    path = t7_file([1])
    for read, source in ((t7fast.load, path), (t7fast.loads, path.read_bytes()), (t7fast.load_all, path)):
        with pytest.raises((TypeError, ValueError, LookupError)):
            read(source, **{keyword: "nonsense"})


def test_the_defaults_are_those_of_the_options():
    assert list(inspect.signature(Options).parameters) == list(t7fast.load.__kwdefaults__)
    assert Options(**t7fast.load.__kwdefaults__).token() == Options().token()


@pytest.mark.parametrize("command", FLAGS)
def test_flags(cli, command):
    assert set(re.findall(r"--[a-z-]+", cli(command, "--help")[1])) == {*FLAGS[command].split(), *READ_FLAGS.split()}


def test_the_package_ships_its_types_and_its_class_table():
    package = resources.files("t7fast")
    assert all(
        package.joinpath(name).is_file() for name in ("py.typed", "_format/class_parents.tsv", "_decode/build.pyi")
    )


def test_an_uncompiled_source_folder_says_what_to_do(tmp_path):
    shutil.copytree(t7fast.__path__[0], tmp_path / "t7fast", ignore=shutil.ignore_patterns("*.so", "*.pyd"))
    script = """
        import sys
        sys.path.insert(0, sys.argv[1])
        try:
            import t7fast
        except ImportError as error:
            print(error)
    """
    assert "pip install -e ." in run_python(script, tmp_path)
