import json
import sys

import pytest

from linreg_fast._cli import main

SMALL = ["bench", "--rows", "500", "--cols", "1", "--rounds", "1"]


@pytest.fixture(autouse=True)
def only_the_base_install(monkeypatch):
    monkeypatch.setattr("linreg_fast._bench.PAUSE", 0)
    for module in "sklearn.linear_model", "sklearnex.linear_model", "polars_ds":
        monkeypatch.setitem(sys.modules, module, None)


def test_installed_peers_are_timed_and_their_answers_compared(capsys):
    assert main([*SMALL, "--json"]) == 0
    results = {r["library"]: r for r in json.loads(capsys.readouterr().out)["results"]}
    assert set(results) == {"linreg_fast", "lstsq", "NumPy XᵀX", "statsmodels"}
    assert results["linreg_fast"]["ratio"] == 1
    assert all(r["seconds"] > 0 and r["difference"] < 1e-12 for r in results.values())


def test_the_default_is_a_markdown_table(capsys):
    assert main(SMALL) == 0
    title, _, *table = capsys.readouterr().out.splitlines()
    assert title.startswith("500 rows × 1 columns")
    assert [line.count("|") for line in table] == [5] * 6
    assert set(table[1]) == set("|-: ")


def test_a_shape_that_cannot_be_fitted_is_one_line(capsys):
    assert main(["bench", "--rows", "3"]) == 1
    assert "more rows than parameters" in capsys.readouterr().err
