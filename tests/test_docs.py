"""The manual's examples run, its links lead somewhere, and its reference is complete."""

import re
from pathlib import Path

import matplotlib
import matplotlib.pyplot as plt
import numpy as np
import pytest

import linreg_fast as lf

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
NEEDS_A_CLUSTER = "dask-and-spark.md"  # tests/distributed_sources runs it


def examples(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text("utf-8"), re.DOTALL | re.MULTILINE)


@pytest.mark.parametrize(
    "page", [p for p in PAGES if examples(p) and p.name != NEEDS_A_CLUSTER], ids=lambda p: p.name
)
def test_the_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    matplotlib.use("Agg")
    namespace = {}
    for example in examples(page):
        exec(compile(example, page.name, "exec"), namespace)
        plt.close("all")
    assert len(namespace) > 2


@pytest.mark.parametrize("page", PAGES, ids=lambda p: p.name)
def test_links_lead_somewhere(page):
    text = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text("utf-8"), flags=re.DOTALL)
    for target in re.findall(r"\]\((?!https?:)([^)#]+)", text):
        assert (page.parent / target).exists(), target


def test_the_reference_names_everything_public():
    words = set(re.findall(r"\w+", (ROOT / "docs" / "api.md").read_text("utf-8")))
    classes = [getattr(lf, name) for name in lf.__all__ if name.endswith(("Fit", "Fits", "Stats"))]
    public = {*lf.__all__, *(name for cls in classes for name in dir(cls))}
    assert {name for name in public - words if not name.startswith("_")} == set()


def test_the_page_on_fixest_says_whose_rule_two_way_errors_follow():
    """Without effects, each of the three clusterings has its own factor."""
    rng = np.random.default_rng(0)
    x, y, first, second = *rng.normal(size=(2, 600)), *rng.integers(0, [[30], [8]], (2, 600))
    variances = [
        lf.ols(x, y, cluster=labels, cov_type="CRV1").bse[1] ** 2
        for labels in ((first, second), first, second, 8 * first + second)
    ]
    assert variances[0] == pytest.approx(variances[1] + variances[2] - variances[3])
    assert "Petersen" in (ROOT / "docs" / "fixest.md").read_text("utf-8")
