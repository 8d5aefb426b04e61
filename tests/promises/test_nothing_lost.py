"""Failures leave statistics and files as they were, and files are read with suspicion."""

import contextlib
import functools
import io
import json
import operator
import os
import pickle
import zipfile

import numpy as np
import pytest

import linreg_fast as lf
from catalogue import conditioned, gaussian


@pytest.fixture
def stats():
    rng = np.random.default_rng(0)
    X = conditioned(rng, 100, 3, 1e8) + 1000
    data = {"a": X[:, 0], "b": X[:, 1], "é 'c'": X[:, 2], "y": X[:, 0] ** 2, "w": rng.random(100)}
    data["a"][3] = np.nan
    return lf.accumulate(["a", "b", "é 'c'"], "y", data=data, weights="w", missing="drop")


@pytest.fixture
def saved(stats, tmp_path):
    stats.save(tmp_path / "day.npz")
    return tmp_path / "day.npz"


def contents(stats):
    moments = stats._moments
    arrays = moments.sums.products, moments.sums.columns[:5], moments.roundoff
    return moments.schema, moments.sums.counts, [array.tobytes() for array in arrays]


def rewrite(path, header=None, **members):
    with np.load(path) as archive:
        arrays = dict(archive)
    fields = {**json.loads(arrays["header"].tobytes()), **(header or {})}
    arrays["header"] = np.frombuffer(json.dumps(fields).encode(), np.uint8)
    np.savez(path, **{**arrays, **members})


@pytest.mark.parametrize("fault", ["last row", "width", "overflow", "weights type"])
def test_a_failed_update_changes_nothing(fault):
    X, y = gaussian(300_000, 4)
    stats = lf.accumulate(X, y, weights=abs(y))
    before, options = contents(stats), {}
    if fault == "last row":
        y[-1] = np.inf
    elif fault == "width":
        X = X[:, :3]
    elif fault == "overflow":
        X *= 1e200
    else:
        options = {"weights": np.ones(len(y)), "weights_type": "frequency"}
    with pytest.raises(lf.DataError):
        stats.update(X, y, **options)
    assert contents(stats) == before


def test_saving_and_pickling_keep_every_bit(stats, saved):
    for copy in lf.SufficientStats.load(saved), pickle.loads(pickle.dumps(stats)):
        assert contents(copy) == contents(stats)
        assert np.array_equal(copy.ols().params, stats.ols().params)


def test_statistics_without_rows_can_be_saved(tmp_path):
    for empty in lf.SufficientStats(), lf.accumulate(np.empty((0, 2)), np.empty(0)):
        empty.save(tmp_path / "no extension")
        loaded = lf.SufficientStats.load(tmp_path / "no extension")
        assert (loaded.nobs, loaded.features) == (0, empty.features)


@pytest.mark.parametrize("failure", [OSError(28, "No space left on device"), KeyboardInterrupt()])
def test_a_failed_save_leaves_the_old_file(stats, saved, monkeypatch, failure):
    def fail(_):
        raise failure

    before = saved.read_bytes()
    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(type(failure)):
        (stats + stats).save(saved)
    assert saved.read_bytes() == before
    assert list(saved.parent.iterdir()) == [saved]


@pytest.mark.posix("file modes")
def test_saving_over_a_file_keeps_its_mode_and_links(stats, saved):
    saved.chmod(0o600)
    link = saved.with_name("latest")
    link.symlink_to(saved)
    (stats + stats).save(link)
    assert saved.stat().st_mode & 0o777 == 0o600
    assert lf.SufficientStats.load(saved).nobs == 2 * stats.nobs


@pytest.mark.parametrize("mode", [0o600, 0o400], ids=["open", "read-only"])
def test_a_file_in_use_is_replaced_whole_or_not_at_all(stats, saved, mode):
    """Windows refuses to replace it."""
    saved.chmod(mode)
    with saved.open("rb"), contextlib.suppress(PermissionError):
        (stats + stats).save(saved)
    assert lf.SufficientStats.load(saved).nobs == (2 if os.name == "posix" else 1) * stats.nobs
    assert list(saved.parent.iterdir()) == [saved]


def test_a_missing_folder_is_named(stats, tmp_path):
    with pytest.raises(FileNotFoundError, match=r"nowhere\W+day\.npz"):
        stats.save(tmp_path / "nowhere" / "day.npz")


def test_every_cut_is_refused_by_name(saved):
    whole = saved.read_bytes()
    for length in range(0, len(whole), 7):
        saved.write_bytes(whole[:length])
        with pytest.raises(lf.DataError, match=r"day\.npz' is damaged"):
            lf.SufficientStats.load(saved)


def test_no_altered_byte_changes_the_statistics(stats, saved):
    whole, refused = saved.read_bytes(), 0
    for position in range(len(whole)):
        altered = bytearray(whole)
        altered[position] ^= 1 << position % 8
        saved.write_bytes(altered)
        try:
            assert contents(lf.SufficientStats.load(saved)) == contents(stats)
        except lf.DataError:
            refused += 1
    assert refused > len(whole) / 2  # the rest are dates and the like in the archive's index


def test_a_newer_file_is_refused_by_name(saved):
    rewrite(saved, {"version": 4})
    with pytest.raises(lf.DataError, match=r"day\.npz' has format version 4.*upgrade"):
        lf.SufficientStats.load(saved)


@pytest.mark.parametrize(
    "members",
    [
        {"products": np.zeros((2, 3, 4))},
        {"products": np.full((2, 4, 4), np.nan)},
        {"products": np.full((2, 4, 4), -1.0)},
        {"totals": np.array([-1.0, 0, 0, 1, 0])},
        {"totals": np.array([5.0, 0, 0, 0, 0])},
        {"roundoff": np.zeros(3, np.float32)},
        {"header": {"schema": {"features": "abc", "targets": ["y"]}}},
        {"header": {"format": "something else"}},
    ],
)
def test_impossible_contents_are_refused(saved, members):
    rewrite(saved, **members)
    with pytest.raises(lf.DataError, match="damaged"):
        lf.SufficientStats.load(saved)


def test_nothing_is_unpickled(saved):
    class Trap:
        def __reduce__(self):
            return os.mkdir, (str(saved.with_name("sprung")),)

    rewrite(saved, totals=np.array([Trap()] * 5, dtype=object))
    with pytest.raises(lf.DataError, match="damaged"):
        lf.SufficientStats.load(saved)
    assert not saved.with_name("sprung").exists()


ROWS = {
    "x": [1, 2, 4, 7, 8, 9, 12, 13, 15, 20.5] * 3,
    "g": list("pqr") * 10,
    "y": np.arange(30) % 7,
}


@pytest.fixture
def formula_file(tmp_path):
    lf.accumulate("y ~ np.log(x) + g", data=ROWS).save(tmp_path / "formula.npz")
    return tmp_path / "formula.npz"


def alter_layout(path, place, value):
    with np.load(path) as archive:
        schema = json.loads(archive["header"].tobytes())["schema"]
    *parents, last = place
    functools.reduce(operator.getitem, parents, schema["layout"])[last] = value
    rewrite(path, {"schema": schema})


@pytest.mark.parametrize(
    "formula",
    [
        "y + np.sqrt(x) ~ np.log(x) * C(g, Treatment('q')) - 1",
        "y ~ I(g.isin(['p'])) + C(x > 3, levels=[True, False]) + scale(x) + C(x // 10)",
        "y ~ poly(x, 2) + C(g, levels=['r', 'q', 'p'])",
        "y ~ bs(x, df=4) + poly(y + x * y, 1, raw=True)",
    ],
)
def test_a_saved_formula_keeps_every_bit(tmp_path, formula):
    stats = lf.accumulate(formula, data=ROWS)
    stats.save(tmp_path / "day.npz")
    loaded = lf.SufficientStats.load(tmp_path / "day.npz")
    assert (contents(loaded), loaded.formula) == (contents(stats), formula)
    assert np.array_equal(loaded.ols().predict(ROWS), stats.ols().predict(ROWS))
    assert (loaded + stats).nobs == 60


def test_a_failed_update_adds_no_levels(formula_file):
    stats = lf.SufficientStats.load(formula_file)
    before = contents(stats)
    with pytest.raises(lf.DataError, match="no finite value"):
        stats.update(data=[{"x": [x], "g": ["new"], "y": [1]} for x in (1, -1)])
    assert contents(stats) == before


def test_the_text_of_a_saved_formula_is_never_run(formula_file):
    expected = lf.SufficientStats.load(formula_file).update(data=ROWS).ols().predict(ROWS)
    marker = formula_file.with_name("marker")
    alter_layout(formula_file, ["formula", "text"], f"y ~ I(open({str(marker)!r}, 'w'))")
    stats = lf.SufficientStats.load(formula_file).update(data=ROWS)
    assert np.array_equal(stats.ols().predict(ROWS), expected)
    assert not marker.exists()


@pytest.mark.parametrize(
    "tree",
    [
        "np.log(x)",
        ["save", ["constant", "marker"], ["column", "x"]],
        ["cumsum", ["column", "x"]],
        ["log", ["column", "x"], ["column", "y"]],
        ["log", ["load", ["constant", "marker"]]],
        ["log", ["constant", {"a": 1}]],
        ["power", ["constant", 10**400], ["column", "x"]],
        ["powers", ["column", "x"], ["constant", 10**12]],
        ["splines", ["column", "x"], *(["constant", value] for value in ([0, 1], 10**9, False))],
    ],
)
def test_a_saved_formula_holds_only_listed_operations(formula_file, tree):
    alter_layout(formula_file, ["formula", "factors", 0, "tree"], tree)
    with pytest.raises(lf.DataError, match=r"formula\.npz' is damaged"):
        lf.SufficientStats.load(formula_file)


@pytest.mark.parametrize(
    ("place", "value"),
    [
        (["levels", 1, "values"], ["p", "q"]),
        (["levels", 1, "values"], ["q", "p", "r"]),
        (["levels", 1], None),
        (["formula", "terms"], [["g"]]),
        (["formula", "intercept"], False),
        (["final"], True),
    ],
)
def test_a_formula_must_agree_with_its_sums(formula_file, place, value):
    alter_layout(formula_file, place, value)
    with pytest.raises(lf.DataError, match="damaged"):
        lf.SufficientStats.load(formula_file)


@pytest.mark.parametrize("compression", [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED])
def test_a_small_file_cannot_ask_for_much_memory(tmp_path, compression):
    member = io.BytesIO()
    shape = {"descr": "|u1", "fortran_order": False, "shape": (10**13,)}
    np.lib.format.write_array_header_1_0(member, shape)
    with zipfile.ZipFile(tmp_path / "big.npz", "w", compression) as archive:
        archive.writestr("header.npy", member.getvalue())
    with pytest.raises(lf.DataError, match=r"cannot reshape|is compressed"):
        lf.SufficientStats.load(tmp_path / "big.npz")
