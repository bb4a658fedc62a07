"""Each folder imports only from those before it, and no modules import each other in a circle.

The one exception is a *door*: a package for rare files, which the core enters by a late import.
"""

import ast
import re
from graphlib import TopologicalSorter

import numpy as np
import pytest
from support.listing import ROOT
from support.system import run_python
from support.writer import Instance

PACKAGE = ROOT / "t7fast"
LAYERS = [
    "_base", "_format", "_objects", "_sources", "_scan", "_decode", "_read", "_cache", "_remote", "_unpack",
    "_diagnose", "_salvage", "_join", "_columns", "_lazy", "_datasets", "_write", "nn", "compat", "_convert", "_cli",
]  # fmt: skip
CORE = LAYERS[: LAYERS.index("_read") + 1]
DOORS = ["_cache", "_remote", "_unpack", "_diagnose", "_salvage", "_join"]
SOURCE_SUFFIXES = (".py", ".pyx", ".pxd", ".pyi")

pytestmark = pytest.mark.skipif(not PACKAGE.is_dir(), reason="reads the source, which a wheel's tests do not have")


def name_of(path, root):
    return ".".join(part for part in path.relative_to(root).with_suffix("").parts if part != "__init__")


def imported_names(path, root):
    """Absolute names from every import and cimport, at any depth. `from a import b` gives `a.b`."""
    return names_in(path.read_text(encoding="utf-8"), path, root)


def names_in(text, path, root):
    statements = re.findall(r"^ *((?:from [\w.]+ )?c?import (?:\([^)]*\)|.*))", text, re.MULTILINE)
    folder = path.relative_to(root).parent.parts
    for statement in statements:
        node = ast.parse(statement.replace("cimport", "import")).body[0]
        prefix = []
        if isinstance(node, ast.ImportFrom):
            prefix = [*(folder[: len(folder) - node.level + 1] if node.level else ()), *filter(None, [node.module])]
        yield from (".".join([*prefix, alias.name]) for alias in node.names)


def import_graph(folder, root):
    paths = [path for path in folder.rglob("*") if path.suffix in SOURCE_SUFFIXES]
    graph = {name_of(path, root): set() for path in paths}
    for path in paths:
        for name in imported_names(path, root):
            module = name if name in graph else name.rpartition(".")[0]
            if module in graph and module != name_of(path, root):
                graph[name_of(path, root)].add(module)
    return graph


def folder_of(module):
    return module.partition(".")[2].partition(".")[0]


def layer_of(module):
    """The package's own modules gather the API, so they come last."""
    return LAYERS.index(folder_of(module)) if folder_of(module) in LAYERS else len(LAYERS)


def test_every_folder_is_a_layer_and_is_on_the_map():
    assert sorted(path.parent.name for path in PACKAGE.glob("*/__init__.py")) == sorted(LAYERS)
    assert re.findall(r"^\| `(\w+)/`", (ROOT / "docs/architecture.md").read_text(encoding="utf-8"), re.M) == LAYERS


def test_imports_point_to_earlier_layers():
    graph = import_graph(PACKAGE, ROOT)
    assert "t7fast._scan.object_index" in graph["t7fast._decode.build"]  # A cimport is seen.
    upward = [(module, each) for module in graph for each in graph[module] if layer_of(each) > layer_of(module)]
    assert [(module, each) for module, each in upward if not is_way_to_a_door(module, each)] == []


def is_way_to_a_door(module, imported):
    return folder_of(module) in CORE + DOORS and folder_of(imported) in DOORS


@pytest.mark.parametrize("folder", CORE)
def test_the_core_enters_a_door_only_by_a_late_import_of_its_package(folder):
    for path in (path for path in (PACKAGE / folder).rglob("*") if path.suffix in SOURCE_SUFFIXES):
        text = path.read_text(encoding="utf-8")
        guarded = re.compile(r"^ +with no_fork:.*\n( +from .*)", re.MULTILINE)
        late = names_in("\n".join(guarded.findall(text)), path, ROOT)
        others = names_in(guarded.sub("", text), path, ROOT)
        assert [name for name in others if folder_of(name) in DOORS] == [], path
        assert [name for name in late if folder_of(name) in DOORS and name.count(".") > 1] == [], path


@pytest.mark.parametrize("name", ["b64", "b32", "be"])
def test_a_plain_load_imports_only_the_core(t7_file, name):
    script = """
        import sys, t7fast
        t7fast.load(sys.argv[1])
        print(*(name for name in sys.modules if name.startswith("t7fast.") and hasattr(sys.modules[name], "__file__")))
    """
    imported = run_python(script, t7_file(Instance("nn.Linear", {"weight": np.ones((2, 3))}), name)).split()
    assert set(map(folder_of, imported)) - {"_stored_names"} == set(CORE)


def test_a_plain_load_imports_no_decompressor(t7_file):
    script = "import sys, t7fast; t7fast.load(sys.argv[1]); print('zlib_ng' in sys.modules)"
    assert run_python(script, t7_file({"data": np.ones(2)})) == "False"


def test_a_file_without_instances_needs_no_class_hierarchy(t7_file):
    script = "import sys, t7fast; t7fast.load(sys.argv[1]); print('t7fast._objects.hierarchy' in sys.modules)"
    assert run_python(script, t7_file({"data": np.ones(2)})) == "False"


def test_writing_needs_no_reader():
    graph = import_graph(PACKAGE, ROOT)
    used = {LAYERS[layer_of(each)] for module in graph if module.startswith("t7fast._write") for each in graph[module]}
    assert used == {"_base", "_format", "_objects", "_write"}


@pytest.mark.parametrize(("folder", "root"), [(PACKAGE, ROOT), (ROOT / "bench", ROOT / "bench")])
def test_there_are_no_circles(folder, root):
    graph = import_graph(folder, root)
    graph = {
        module: {each for each in imported if not (folder_of(module) in CORE and folder_of(each) in DOORS)}
        for module, imported in graph.items()
    }
    assert len(list(TopologicalSorter(graph).static_order())) == len(graph) > 5  # A circle raises, and is named.
