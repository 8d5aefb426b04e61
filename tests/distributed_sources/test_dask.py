"""Dask arrays and frames. What needs no second process runs on Dask's local scheduler."""

import importlib
import os
import signal

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import linreg_fast as lf
from distributed_sources.rows import (
    FEATURES,
    N_ROWS,
    assert_close,
    assert_same_fit,
    make_rows,
    run_guide,
)
from linreg_fast._core.libraries import check_version
from linreg_fast._sources.recognise import open_source
from linreg_fast._sources.request import Request

load = importlib.import_module if os.environ.get("CI") else pytest.importorskip
dask, da, dd = map(load, ["dask", "dask.array", "dask.dataframe"])

pytest_plugins = ["distributed_sources.running"]
pytestmark = pytest.mark.xdist_group("dask")

ROWS = make_rows()
X, Y, W, FIRM = (ROWS[names].to_numpy() for names in (FEATURES, "y", "w", "firm"))


def lazy(array, chunks=100):
    return da.from_array(array, chunks)


def of_unknown_size(array, chunks=100):
    values = lazy(array, (chunks, -1)[: array.ndim])
    return values[da.ones(len(array), chunks=chunks, dtype=bool)]


def frame(rows=ROWS, npartitions=5):
    return dd.from_pandas(rows, npartitions=npartitions)


def series(array):
    return frame(pd.Series(array), 4)


CUTS = {
    "alike": (lazy, lazy),
    "columns apart": (lambda X: lazy(X, (250, 1)), lambda v: lazy(v, 77)),
    "empty chunks": (
        lambda X: lazy(X, ((0, 1, 0, 599, 0), 2)),
        lambda v: lazy(v, ((300, 0, 300),)),
    ),
    "deep tree": (lambda X: lazy(X, 8), lambda v: lazy(v, 8)),
    "NumPy companions": (lazy, np.asarray),
    "list companions": (lazy, np.ndarray.tolist),
    "NumPy X": (np.asarray, lazy),
    "sparse X": (sparse.coo_array, lazy),
    "unknown sizes": (of_unknown_size, of_unknown_size),
    "unknown and known": (of_unknown_size, lazy),
    "unknown and NumPy": (of_unknown_size, np.asarray),
    "unknown, cut differently": (of_unknown_size, lambda v: of_unknown_size(v, 250)),
    "unknown width": (lambda X: lazy(X)[:, da.ones(2, dtype=bool)], lazy),
    "series": (lazy, series),
}


@pytest.mark.parametrize(("as_x", "as_column"), CUTS.values(), ids=CUTS)
def test_arrays_give_the_fit_in_memory_however_they_are_cut(as_x, as_column):
    def fitted(X, y, w, firm):
        return lf.ols(X, y, weights=w, cluster=firm, diagnostics=True)

    found, expected = fitted(as_x(X), *map(as_column, (Y, W, FIRM))), fitted(X, Y, W, FIRM)
    assert_same_fit(found, expected)
    assert_close(found.diagnostics.durbin_watson, expected.diagnostics.durbin_watson)
    assert found.diagnostics.influential_rows == expected.diagnostics.influential_rows
    assert_close(found.residuals(as_x(X), as_column(Y)).compute(), expected.residuals(X, Y))


def test_arrays_on_worker_processes(client):
    targets, fold = np.column_stack([Y, -Y]), ROWS.fold.to_numpy()
    found = lf.ols(client.persist(lazy(X)), lazy(targets, (130, 1)), cluster=(lazy(FIRM), fold))
    expected = lf.ols(X, targets, cluster=(FIRM, fold))
    assert_same_fit(found, expected)
    assert_close(dask.compute(*found.predict_interval(lazy(X))), expected.predict_interval(X))


def test_frames_and_series_as_arguments_keep_their_names(client):
    def fitted(rows):
        return lf.ols(rows[FEATURES], rows.y, weights=rows.w, cluster=rows[["shop", "firm"]])

    rows = frame()
    found, expected = fitted(rows), fitted(ROWS)
    assert_same_fit(found, expected)
    assert_close(found.score(rows[["b", "a"]], rows.y), expected.score(ROWS[FEATURES], ROWS.y))
    residuals = found.residuals(rows[["b", "a"]], rows.y).compute()
    assert residuals.index.equals(ROWS.index)
    assert_close(residuals.to_numpy(), expected.residuals(data=ROWS))


def test_x_and_y_come_from_one_run_of_their_shuffle():
    def in_any_order(part):
        return part.sample(frac=1).reset_index(drop=True)

    rows = frame().map_partitions(in_any_order, meta=frame()._meta)
    assert_same_fit(lf.ols(rows[FEATURES], rows.y), lf.ols(FEATURES, "y", data=ROWS))
    joined = frame().merge(frame(pd.DataFrame({"firm": range(25), "c": range(25)}), 3), on="firm")
    expected = lf.ols(["a", "c"], "y", data=ROWS.assign(c=ROWS.firm))
    assert_same_fit(lf.ols(joined[["a", "c"]], joined.y), expected)


EXACT = ROWS[["a", "b", "firm"]].assign(y=2 * ROWS.a)
FIRMS = pd.DataFrame({"firm": range(25), "c": range(25)})
SHUFFLES = {
    "merge": lambda rows: rows.merge(frame(FIRMS, 3), on="firm", broadcast=False),
    "broadcast": lambda rows: rows.merge(frame(FIRMS, 2), on="firm", broadcast=True),
    "lookup": lambda rows: frame(FIRMS, 1).merge(rows, on="firm"),
    "sort": lambda rows: rows.sort_values("firm", ignore_index=True),
    "set_index": lambda rows: rows.set_index("firm"),
    "by tasks": lambda rows: rows.shuffle("firm", shuffle_method="tasks", npartitions=3),
}


@pytest.mark.parametrize(
    ("shuffle", "scheduler"),
    [*((shuffle, "threads") for shuffle in SHUFFLES), ("merge", "client"), ("sort", "client")],
)
def test_arguments_that_would_each_run_a_shuffle_are_refused(shuffle, scheduler, request):
    if scheduler == "client":
        request.getfixturevalue("client")
    rows, fit = SHUFFLES[shuffle](frame(EXACT)), lf.ols(X[:, 0], EXACT.y)
    for call in (
        lambda: lf.ols(rows[["a"]].values, rows.y.values),
        lambda: lf.ols(rows[["a"]], rows.y, weights=rows.b.abs().values),
        lambda: lf.ols(rows[["a"]], rows.y, cluster=FIRM),
        lambda: fit.residuals(rows[["a"]], rows.y.values),
        lambda: fit.predict(rows[["a"]].values),
    ):
        with pytest.raises(lf.DataError, match=r"call persist\(\).* as data="):
            call()
    both, kept = rows[["a", "y"]].values, rows.persist()
    for x, y in (both[:, 0], both[:, 1]), (kept.a.values, kept.y.values), (kept.a, kept.y.values):
        assert_close(lf.ols(x, y).coef, [2.0])


@pytest.mark.parametrize("shuffle", SHUFFLES)
def test_frames_that_are_cut_otherwise_share_their_shuffle(shuffle):
    rows = SHUFFLES[shuffle](frame(EXACT))
    assert_close(lf.ols(rows[["a"]].repartition(npartitions=2), rows.y).coef, [2.0])


@pytest.mark.parametrize("shuffle", ["sort", "set_index"])
def test_a_lazy_prediction_stays_beside_its_row_among_ties(shuffle):
    rows, fit = SHUFFLES[shuffle](frame(EXACT)), lf.ols(["a"], "y", data=EXACT)
    both = rows.assign(p=fit.predict(rows))
    for found in both.compute(), both.head(30), both.tail(30):
        assert_close(found.p.to_numpy(), found.y.to_numpy())


def test_the_index_can_be_named_but_is_no_feature():
    rows = frame(ROWS[["y", "a", "b", "firm"]]).set_index("firm")
    found, expected = (lf.ols(FEATURES, "y", data=d, absorb="firm") for d in (rows, ROWS))
    assert_same_fit(found, expected)
    assert_close(
        found.residuals(data=rows).std().compute(), expected.residuals(data=ROWS).std(ddof=1)
    )
    assert lf.ols("y ~ .", data=rows).names == ["Intercept", "a", "b"]
    assert_same_fit(lf.ols("y ~ C(firm)", data=rows), lf.ols("y ~ C(firm)", data=ROWS))


def test_a_frame_takes_companions_that_are_cut_otherwise():
    expected = lf.ols(ROWS[FEATURES], ROWS.y, weights=W)
    for y in ROWS.y, frame(npartitions=1).y, frame(npartitions=7).y:
        assert_same_fit(lf.ols(frame()[FEATURES], y, weights=lazy(W, 250)), expected)
    with pytest.raises(lf.DataError, match="different pandas indexes"):
        lf.ols(frame()[FEATURES], ROWS.y[::-1])


def test_a_frame_to_predict_takes_labels_and_weights_beside_it():
    absorbed, plain = (lf.ols(FEATURES, "y", data=ROWS, absorb=by) for by in ("firm", None))
    for rows in ROWS, frame():
        found = dask.compute(
            absorbed.predict(rows, absorb=rows.firm), *plain.predict_interval(rows, weights=rows.w)
        )
        assert_close(found, [absorbed.predict(ROWS), *plain.predict_interval(ROWS, weights="w")])


def test_only_the_columns_used_are_read(tmp_path, monkeypatch):
    import pyarrow.parquet as pq

    frame(npartitions=6).to_parquet(tmp_path)
    rows, read, original = dd.read_parquet(tmp_path), [], pq.ParquetFile.read

    def spy(self, columns=None, **options):
        read.append(set(columns) - {"__null_dask_index__"})
        return original(self, columns, **options)

    monkeypatch.setattr(pq.ParquetFile, "read", spy)
    for fit in lf.ols(FEATURES, "y", data=rows), lf.ols(rows[FEATURES], rows.y):
        assert_same_fit(fit, lf.ols(FEATURES, "y", data=ROWS))
    assert read == [{"a", "b", "y"}] * 12
    predicted = rows.assign(p=fit.predict(rows)).compute()
    assert_close(predicted.p.to_numpy(), fit.predict(ROWS))


def test_results_per_row_are_lazy_and_keep_the_index():
    rows = ROWS.assign(z=-ROWS.y).set_axis(10 + 3 * ROWS.index)
    fit = lf.ols(FEATURES, ["y", "z"], data=rows)

    def never(*_, **__):
        raise AssertionError("computed")

    with dask.config.set(scheduler=never):
        lower, upper = fit.predict_interval(frame(rows))
        array = fit.predict(of_unknown_size(X))
    assert lower.divisions == frame(rows).divisions
    for found, expected in zip((lower, upper), fit.predict_interval(rows), strict=True):
        pd.testing.assert_frame_equal(
            found.compute(), pd.DataFrame(expected, rows.index, ["y", "z"])
        )
    assert_close(array.compute(), fit.predict(X))
    assert fit.predict(lazy(X, 250)).chunks == ((250, 250, 100), (2,))


def test_empty_partitions_and_odd_names():
    rows = ROWS.rename(columns={"a": 7, "b": "it's `b`.x"})
    late = frame(rows.assign(i=rows.index)).query("i >= 250")
    found = lf.ols(["7", "it's `b`.x"], "y", data=late, cov_type="HC3")
    assert_close(found.bse, lf.ols(X[250:], Y[250:], cov_type="HC3").bse)
    assert_close(found.predict(late).compute().to_numpy(), found.predict(X[250:]))
    with pytest.raises(lf.DataError, match="no rows"):
        lf.ols(["7"], "y", data=late[late.y < 0])
    with pytest.raises(lf.DataError, match="no rows"):
        lf.ols(lazy(X)[:0], Y[:0])


def test_hashed_folds():
    def errors(X, y, **options):
        return lf.lasso(X, y, alpha="cv", alphas=3, **options).mse_path

    assert_close(errors(lazy(X, 70), Y), errors(X, Y))
    # If the partition had no say, copies of a row would share a fold, as in `copies`.
    twice = dd.concat([frame(npartitions=1)] * 2, ignore_unknown_divisions=True)
    copies = errors(X, Y, weights=np.full(N_ROWS, 2))
    assert not np.allclose(errors(FEATURES, "y", data=twice), copies, rtol=1e-3)


def test_a_workers_error_is_a_data_error_that_names_the_row(client):
    rows = ROWS.assign(a=ROWS.a.mask(ROWS.index == 365, np.inf))
    with pytest.raises(lf.DataError, match="'a', row 5 of partition 3"):
        lf.ols(FEATURES, "y", data=frame(rows))
    with pytest.raises(lf.DataError, match="'x0', row 365"):
        lf.ols(lazy(rows.a.to_numpy()), Y)
    with pytest.raises(lf.DataError, match="'x0', row 65 of partition 3"):
        lf.ols(of_unknown_size(rows.a.to_numpy()), lazy(Y))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: lf.ols(lazy(X), Y[1:]), "X has 600 rows, but y has 599"),
        (lambda: lf.ols(of_unknown_size(X), Y, weights=W[1:]), "but weights has 599"),
        (lambda: lf.ols(of_unknown_size(X), lazy(Y, 101)), "compute_chunk_sizes"),
        (lambda: lf.ols(lazy(X[:, :, None]), Y), r"shape \(600, 2, 1\)"),
        (lambda: lf.ols(lazy(X * 1j), Y), "real numbers"),
        (lambda: lf.ols(lazy(X), Y, cluster=[1] * 599 + [None]), "starts at row"),
        (lambda: lf.ols(X, Y).predict(lazy(Y)), "expected 2 feature"),
        (lambda: lf.ols(["c"], "y", data=frame()), "no column 'c'"),
        (lambda: lf.ols(["shop"], "y", data=frame()), "'shop' must hold real numbers"),
        (lambda: lf.ols(["a"], "y", data=frame(), na_values=["0"]), "only to CSV"),
        (lambda: lf.ols(["a"], "y", data=lazy(X)), "named columns"),
        (lambda: lf.ols(lazy(X), "y"), "data="),
        (lambda: lf.ols("y ~ a", data=ROWS).score(frame(), Y), "one table that has y"),
        (lambda: lf.ols(lazy(X)), "y is required"),
        (lambda: lf.ols(lazy(X), Y, n_threads=0), "n_threads"),
        (lambda: next(iter(open_source(Request(lazy(X), Y)))), r"\.compute\(\)"),
    ],
)
def test_bad_input_is_explained(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call()


@pytest.mark.parametrize(("asked", "used"), [(None, 1), (3, 3)])
def test_a_task_takes_one_thread_unless_asked(asked, used):
    for request in (
        Request(lazy(X), Y, n_threads=asked),
        Request(FEATURES, "y", frame(), n_threads=asked),
    ):
        assert open_source(request).reduce(lambda batch: {batch.n_threads}, set.union) == {used}


def test_a_merge_may_run_twice(monkeypatch):
    from linreg_fast._sources.distributed import dask as graphs

    def twice(*arguments, once=graphs._merge_results):
        once(*arguments)
        return once(*arguments)

    monkeypatch.setattr(graphs, "_merge_results", twice)
    assert_same_fit(lf.ols(lazy(X, 30), Y, cluster=FIRM), lf.ols(X, Y, cluster=FIRM))


def test_a_worker_killed_in_mid_fit_changes_nothing(client, tmp_path):
    def read(part, partition_info=None):
        """The worker dies at one partition, on its first try in each of the two passes."""
        if partition_info["number"] == 11:
            tries = len(list(tmp_path.iterdir()))
            (tmp_path / str(tries)).touch()
            if tries in (0, 2):
                os.kill(os.getpid(), signal.SIGKILL)
        return part

    def fitted(rows):
        return lf.ols(FEATURES, "y", data=rows, cluster="firm", diagnostics=True).to_dict()

    rows = frame(npartitions=20)
    expected = fitted(rows)
    assert fitted(rows.map_partitions(read, meta=rows._meta)) == expected
    assert len(list(tmp_path.iterdir())) == 4
    client.wait_for_workers(2, timeout=120)


def test_the_guide_runs(client):
    assert run_guide("Dask")["fit"].nobs == 100_000


def test_windows_are_refused_before_a_formula_computes_anything():
    unreadable = frame().map_partitions(lambda _: 1 / 0, meta=ROWS[:0])
    with pytest.raises(lf.DataError, match="windows take the rows one after another"):
        lf.rolling_ols("y ~ C(firm) + center(w)", data=unreadable, window=50)


def test_a_dask_that_cannot_read_persisted_arrays_is_refused(monkeypatch):
    monkeypatch.setattr("dask.__version__", "2025.4.1")
    with pytest.raises(ImportError, match=r"needs dask 2025\.5 or later, but 2025\.4\.1 is"):
        check_version("dask")
