"""The command line gives what the library gives, and fails in one line."""

import json
import os
import re
import shlex
import subprocess
import sys
import warnings
from pathlib import Path

import pytest

import linreg_fast as lf
from distributed_sources.rows import assert_close, make_rows
from linreg_fast._cli import main

ROWS = make_rows()
FORMULA = "y ~ a + shop"


@pytest.fixture(autouse=True)
def _files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    ROWS.to_csv("rows.csv", index=False)
    Path("parts").mkdir()
    ROWS[:300].to_parquet("parts/1.parquet")
    ROWS[300:].to_parquet("parts/2.parquet")
    lf.accumulate(FORMULA, data=ROWS[:300]).save("1.npz")


@pytest.fixture
def run(capsys):
    def run(line):
        try:
            status = main(shlex.split(line))
        except SystemExit as exit:
            status = exit.code
        return status, *capsys.readouterr()

    return run


def assert_prints(result, expected):
    status, out, err = result
    assert (status, err) == (0, "")
    found = json.loads(out)
    assert found.keys() == expected.to_dict().keys()
    assert (found["names"], found["nobs"]) == (expected.names, expected.nobs)
    assert_close([found["params"], found["bse"]], [expected.params, expected.bse])


def test_fit_prints_the_summary(run):
    summary = lf.ols(FORMULA, data="rows.csv").summary()
    assert run(f"fit rows.csv '{FORMULA}'") == (0, f"{summary}\n", "")


@pytest.mark.parametrize(
    ("line", "options"),
    [
        ("parts", {}),
        ("'parts/*.parquet' --threads 1 --no-progress", {}),
        ("parts/1.parquet --weights w parts/2.parquet", {"weights": "w"}),
        (
            "parts --weights w --weights-type frequency",
            {"weights": "w", "weights_type": "frequency"},
        ),
        ("parts --cov-type HC3 --diagnostics", {"cov_type": "HC3", "diagnostics": True}),
        ("parts --absorb firm", {"absorb": "firm"}),
        (
            "rows.csv --cluster firm --cluster region --missing drop",
            {"cluster": ["firm", "region"], "missing": "drop"},
        ),
    ],
)
def test_options_reach_the_fit(run, line, options):
    assert_prints(run(f"fit {line} '{FORMULA}' --json"), lf.ols(FORMULA, data=ROWS, **options))


def test_an_ambiguous_date_names_the_option_that_settles_it(run):
    Path("months.csv").write_text("t,y\n01/01/2024,0\n01/02/2024,31\n01/03/2024,60\n")
    assert '--date-order "dmy"' in run("fit months.csv y~t")[2]
    _, out, _ = run("fit months.csv y~t --date-order dmy --json")
    assert json.loads(out)["params"][1] == pytest.approx(1 / 86400)


def test_a_label_that_spells_a_missing_value_names_the_option_that_keeps_it(run):
    Path("sales.csv").write_text("region,y\nNA,1\nEU,2\nNA,3\n")
    assert "pass --no-keep-default-na if" in run("fit sales.csv y~region")[2]
    _, out, _ = run("fit sales.csv y~region --no-keep-default-na --json")
    assert json.loads(out)["names"] == ["Intercept", "region[T.NA]"]
    assert "--keep-default-na applies only" in run("fit parts y~a --no-keep-default-na")[2]


def test_csv_options_and_awkward_names(run):
    path, rows = "it's ~ here.csv", ROWS.rename(columns={"gappy": "größe in m"})
    rows.to_csv(path, sep=";", decimal=",", na_rep="?", encoding="cp1252", index=False)
    formula = "y ~ `größe in m`"
    line = shlex.join(["fit", path, formula, "--na-values", "?", "--na-values", "-999"])
    result = run(f"{line} --encoding cp1252 --decimal , --missing drop --json")
    assert_prints(result, lf.ols(formula, data=rows, missing="drop"))


@pytest.mark.parametrize(
    "inputs",
    ["1.npz two~", "1.npz two~ 'y~shop+a'", "1.npz parts/2.parquet", "'?.npz'", "both.stats"],
)
def test_statistics_files_merge(run, inputs):
    for output in "2.npz", "two~", "two~":
        assert run(f"accumulate parts/2.parquet '{FORMULA}' -o {output}") == (0, "", "")
    assert run("accumulate 1.npz 2.npz -o both.stats") == (0, "", "")
    assert_prints(run(f"fit {inputs} --json"), lf.ols(FORMULA, data=ROWS))


def test_statistics_of_named_columns_take_their_own_formula(run):
    lf.accumulate(["a", "b"], "y", data=ROWS[:300]).save("named.npz")
    result = run("fit named.npz parts/2.parquet 'y ~ b + a' --json")
    assert_prints(result, lf.ols(["a", "b"], "y", data=ROWS))
    assert "expected the formula 'y ~ a + b'" in run("fit named.npz 'y ~ a + b - 1'")[2]


@pytest.mark.parametrize(
    ("inputs", "n_plots"),
    [("rows.csv 'y + b ~ a' --weights w", 4), ("1.npz", 1), ("parts 'y ~ a' --absorb firm", 2)],
)
def test_plot(run, inputs, n_plots):
    assert run(f"fit {inputs} --plot fit.svg")[::2] == (0, "")
    assert Path("fit.svg").read_text().count('<g id="axes_') >= n_plots


@pytest.mark.parametrize(
    ("line", "status", "message"),
    [
        ("", 2, "COMMAND"),
        ("fit rows.csv y~a --missing fill", 2, "--missing"),
        ("accumulate rows.csv y~a", 2, "--output"),
        ("fit rows.csv", 1, "must be a formula"),
        ("fit y~a", 1, "paths before the formula"),
        ("fit none.csv y~a", 1, "'none.csv'"),
        ("fit none.npz", 1, "'none.npz'"),
        ("fit cut.npz", 1, "'cut.npz' is damaged"),
        ("fit rows.csv y~c", 1, "no column 'c'"),
        ("fit rows.csv 'y ~ (a'", 1, "formula"),
        ("fit rows.csv y~gappy", 1, 'pass --missing "drop" to'),
        ("fit rows.csv y~a --encoding none", 1, "none"),
        ("fit parts y~a --na-values x", 1, "--na-values applies only"),
        ("fit rows.csv y~a --threads 0", 1, "positive"),
        ("fit rows.csv y~a --plot rows.csv", 1, ".png"),
        ("fit rows.csv y~a --plot none/fit.png", 1, "folder does not exist"),
        ("fit 1.npz y~a", 1, "'1.npz': expected the formula"),
        ("fit 1.npz --cov-type HC1", 1, "--cov-type needs every row"),
        ("fit 1.npz --weights w", 1, "--weights applies to rows"),
        ("accumulate rows.csv y~a -o ./rows.csv", 1, "will not overwrite"),
        ("accumulate parts y~a -o parts/2.parquet", 1, "will not overwrite"),
        ("accumulate '[0-9].npz' rows.csv -o parts/../1.npz", 1, "one of the inputs"),
        ("accumulate rows.csv y~gappy -o 1.npz", 1, "missing value"),
    ],
)
def test_an_error_is_one_line_and_changes_no_file(run, line, status, message):
    def contents():
        return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}

    Path("cut.npz").write_bytes(Path("1.npz").read_bytes()[:500])
    before = contents()
    found, out, err = run(line)
    assert (found, out) == (status, "")
    assert re.fullmatch(f"linreg-fast: error: .*{re.escape(message)}.*\n", err)
    assert contents() == before


def test_a_warning_is_one_line(run):
    with warnings.catch_warnings(action="default"):
        status, out, err = run("fit rows.csv 'y ~ b + I(2 * b)' --json")
    assert (status, json.loads(out)["aliased"]) == (0, ["I(2 * b)"])
    assert re.fullmatch("linreg-fast: warning: aliased.*\n", err)


def test_a_statistics_file_given_twice_is_refused(run):
    status, _, message = run("fit 1.npz '*.npz'")
    assert status
    assert "1.npz is given 2 times" in message


def test_ctrl_c_is_quiet(run, monkeypatch):
    def interrupted(*_, **__):
        raise KeyboardInterrupt

    monkeypatch.setattr(lf, "ols", interrupted)
    assert run("fit rows.csv y~a") == (130, "", "")


def test_as_a_process_with_ascii_or_closed_output():
    command = [sys.executable, "-m", "linreg_fast", "fit", "1.npz"]
    done = subprocess.run(
        command, capture_output=True, env=os.environ | {"PYTHONIOENCODING": "ascii"}
    )
    assert (done.returncode, done.stderr) == (0, b"")
    assert b"Intercept" in done.stdout
    reader, writer = os.pipe()
    os.close(reader)
    done = subprocess.run(command, stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (done.returncode, done.stderr) == (141, b"")


def test_the_guide_runs(run):
    for name in "sales", "monday", "tuesday", "wednesday":
        ROWS.rename(columns={"y": "units", "a": "price"}).to_csv(f"{name}.csv", index=False)
    page = (Path(__file__).parents[1] / "docs" / "command-line.md").read_text()
    for line in re.findall("^linreg-fast (.*)", page, re.MULTILINE):
        assert run(line)[::2] == (0, "")
    assert lf.SufficientStats.load("week.npz").nobs == 3 * len(ROWS)
