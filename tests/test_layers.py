"""Each layer of the package imports only from the layers before it."""

import re
from pathlib import Path

PACKAGE = Path(__file__).parents[1] / "src" / "linreg_fast"
LAYERS = [
    {"_simd"},
    {path.stem for path in PACKAGE.glob("*.pyx")},
    {"_core"},
    {"_sources"},
    {"_passes"},
    {"_solvers"},
    {"_standard_errors"},
    {"_results"},
    {"_models"},
    {"_storage", "_stats", "_api", "_config"},
    {"__init__"},
    {"plot", "sklearn", "_bench"},
    {"_cli", "__main__"},
]
IMPORT = re.compile(r"^\s*from linreg_fast(?:\.(\w+)\S* c?import| c?import (.+))", re.MULTILINE)


def test_imports_point_one_way():
    depth = {name: k for k, layer in enumerate(LAYERS) for name in layer}
    sources = [path for path in PACKAGE.rglob("*") if path.suffix in (".py", ".pyx", ".pxd")]
    assert len(sources) > 20
    for path in sources:
        own = path.relative_to(PACKAGE).parts[0].partition(".")[0]
        for module, names in IMPORT.findall(path.read_text()):
            for name in [module] if module else names.split(", "):
                assert depth[name] <= depth[own], f"{path.name} imports {name}"
