"""Each layer of the package imports only from those before it, and no modules form a circle."""

import ast
import graphlib
import importlib.util
import re
from collections import Counter
from pathlib import Path

import pytest

SOURCE = Path(__file__).parents[1] / "src"
LAYERS = [
    {"_native", "_kernels"},
    {"_core"},
    {"_formula"},
    {"_sums"},
    {"_storage"},
    {"_sources"},
    {"_passes"},
    {"_solvers"},
    {"_standard_errors"},
    {"_results"},
    {"_models"},
    {"_released", "_config"},
    {""},
    {"plot", "sklearn", "tables", "_bench"},
    {"_cli", "__main__"},
]
DEPTH = {name: depth for depth, layer in enumerate(LAYERS) for name in layer}
CYTHON_IMPORT = re.compile(r"^\s*((?:from \S+ )?c?import (?:\([^)]*\)|.*))", re.MULTILINE)


def imports(path, package):
    """The dotted names that a file imports, anywhere in it and in any spelling."""
    text = path.read_text("utf-8")
    if path.suffix != ".py":
        text = "\n".join(CYTHON_IMPORT.findall(text)).replace("cimport ", "import ")
    for node in ast.walk(ast.parse(text)):
        match node:
            case ast.Import(names):
                yield from (alias.name for alias in names)
            case ast.ImportFrom(module, names, level):
                base = importlib.util.resolve_name("." * level + (module or ""), package)
                yield from (f"{base}.{alias.name}" for alias in names)
            case ast.Call(function, [ast.Constant(str(name)), *_]):
                if ast.unparse(function).endswith(("import_module", "__import__", "require")):
                    yield importlib.util.resolve_name(name, package)


def graph(source):
    """The modules of ours that each of ours imports."""
    paths = [path for path in source.rglob("*") if path.suffix in (".py", ".pyx", ".pxd")]
    parts = {path: path.relative_to(source).with_suffix("").parts for path in paths}
    modules = {path: ".".join(parts[path]).removesuffix(".__init__") for path in paths}
    edges = {module: set() for module in modules.values()}
    for path, module in modules.items():
        for name in imports(path, ".".join(parts[path][:-1])):
            while name and name not in edges:
                name = name.rpartition(".")[0]
            edges[module] |= {name} - {"", module}
    return edges


def check(edges):
    def depth(module):
        return DEPTH[[*module.split("."), ""][1]]

    for module, imported in edges.items():
        for other in imported:
            assert depth(other) <= depth(module), f"{module} imports {other}"
    graphlib.TopologicalSorter(edges).prepare()


def test_imports_point_one_way():
    edges = graph(SOURCE)
    assert "linreg_fast._native.sums" in edges["linreg_fast._kernels"]
    check(edges)


@pytest.mark.parametrize(
    ("file", "text"),
    [
        ("a.py", "import linreg_fast.{}.b"),
        ("a.py", "import os, linreg_fast.{}.b as b"),
        ("a.py", "from linreg_fast.{} import (\n    b,\n)"),
        ("a.py", "from linreg_fast.{}.b import *"),
        ("a.py", "from ..{} import b"),
        ("a.py", "def later():\n    from linreg_fast.{}.b import name"),
        ("a.py", "if TYPE_CHECKING:\n    from ..{}.b import name"),
        ("a.py", "importlib.import_module('linreg_fast.{}.b')"),
        ("a.pyx", "from linreg_fast.{}.b cimport (\n    name\n)"),
        ("a.pxd", "cimport linreg_fast.{}.b"),
    ],
)
@pytest.mark.parametrize(
    ("layer", "error"), [("_results", AssertionError), ("_core", graphlib.CycleError)]
)
def test_every_form_of_import_is_seen(tmp_path, file, text, layer, error):
    files = {f"_core/{file}": text.format(layer), f"{layer}/b.py": "import linreg_fast._core.a"}
    for name, contents in files.items():
        (tmp_path / "linreg_fast" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "linreg_fast" / name).write_text(contents)
    with pytest.raises(error):
        check(graph(tmp_path))


def test_no_folder_has_more_than_16_modules():
    """An extension's code, declarations and stub are one module."""
    paths = [p for p in SOURCE.rglob("*") if p.suffix in (".py", ".pyx", ".pxd", ".h", ".c")]
    modules = {path.with_suffix("") for path in paths if path.stem != "__init__"}
    assert max(Counter(module.parent for module in modules).values()) <= 16
