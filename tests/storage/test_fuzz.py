"""Whatever a file holds, ``load`` soon refuses it by name, or returns statistics that work."""

import contextlib
import copy
import io
import json
import random
import signal
import struct
import tracemalloc
import warnings
import zipfile
from pathlib import Path

import numpy as np
import pytest

import linreg_fast as lf
from linreg_fast._storage.archive import write as write_payload
from storage import edits
from storage.released import numbers

# The files here are at most about a megabyte. Tracing makes Python several times slower.
MAX_BYTES, MAX_CPU_SECONDS = 64 * 2**20, 3
ROUNDS = 150

ROWS = {"a": [1, 2, 4], "größe": [0, 5, 1], "g": list("pqr"), "y": [1, 0, 2], "w": [1, 2, 1]}
NUMBERS = [0, -1, 0.5, 3, 5e-324, 1e-300, 2**63, 1e150, 1e308, -1e308, np.inf, np.nan]
VALUES = [None, True, False, "", "a", "y", "g", "\ud800", 10**400, [], [[]], {}, *NUMBERS]


@pytest.fixture(params=["weighted", "formula"])
def original(request):
    return Path(__file__).with_name("format_1") / f"{request.param}.npz"


@pytest.fixture
def path(tmp_path):
    return tmp_path / "altered.npz"


def read(path):
    with np.load(path) as archive:
        arrays = dict(archive)
    return json.loads(arrays.pop("header").tobytes()), arrays


def write(path, header, arrays):
    """Write an archive whose checksums are valid."""
    text = header if isinstance(header, str) else json.dumps(header)
    np.savez(path, header=np.frombuffer(text.encode(), np.uint8), **arrays)


@contextlib.contextmanager
def time_limit():
    if not hasattr(signal, "setitimer"):  # Windows
        yield
        return
    handler = signal.signal(signal.SIGPROF, lambda *_: pytest.fail("load took too long"))
    signal.setitimer(signal.ITIMER_PROF, MAX_CPU_SECONDS)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
        signal.signal(signal.SIGPROF, handler)


def loads(path):
    """Whether the file is accepted. Fails the test if neither outcome is sound."""
    stats = refusal = None
    tracemalloc.start()
    try:
        with time_limit():
            stats = lf.SufficientStats.load(path)
    except lf.DataError as error:
        refusal = error
    finally:
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert peak < MAX_BYTES
    if refusal:
        assert path.name in str(refusal)
        assert not isinstance(refusal.__cause__, MemoryError)
        return False
    use(stats, path)
    return True


def use(stats, path):
    """Forged numbers may mislead or be refused later, but must break nothing."""
    stats.save(path)
    assert lf.SufficientStats.load(path).nobs == stats.nobs
    named = (read(path)[0]["schema"] or {}).get("named")
    for step in (
        lambda: repr(stats),
        lambda: str(stats.ols().summary()),
        lambda: stats.ols().predict(ROWS if named else np.ones((3, len(stats.features)))),
        lambda: stats + stats,
        lambda: stats.update(data=ROWS) if named else stats.update(np.eye(3, 2), ROWS["y"]),
    ):
        with warnings.catch_warnings(action="ignore"), contextlib.suppress(lf.DataError):
            step()


def places(node):
    """Every (container, key) in a JSON value."""
    keys = node if isinstance(node, dict) else range(len(node)) if isinstance(node, list) else ()
    for key in keys:
        yield node, key
        yield from places(node[key])


def test_spans_of_bytes_cut_out_repeated_or_overwritten(original, path):
    rng, whole = random.Random(0), original.read_bytes()
    for _ in range(ROUNDS):
        start, size = rng.randrange(len(whole)), rng.choice([2, 4, 8, 64, 512])
        span = whole[start : start + size]
        patch = rng.choice([b"", span * 2, bytes(size), b"\xff" * size, rng.randbytes(size)])
        path.write_bytes(whole[:start] + patch + whole[start + size :])
        loads(path)


def test_altered_headers_with_valid_checksums(original, path):
    rng, outcomes = random.Random(1), set()
    for _ in range(ROUNDS):
        header, arrays = read(original)
        (node, key), (other, other_key) = rng.sample(list(places(header)), 2)
        if rng.random() < 0.15:
            del node[key]
        else:
            node[key] = copy.deepcopy(rng.choice([rng.choice(VALUES), other[other_key]]))
        write(path, header, arrays)
        outcomes.add(loads(path))
    assert outcomes == {True, False}


def test_altered_numbers_with_valid_checksums(original, path):
    rng, outcomes = random.Random(2), set()
    for _ in range(ROUNDS):
        header, arrays = read(original)
        array = rng.choice(list(arrays.values()))
        for index in rng.sample(range(array.size), rng.choice([1, 1, 2, array.size])):
            array.flat[index] = rng.choice(NUMBERS)
        write(path, header, arrays)
        outcomes.add(loads(path))
    assert outcomes == {True, False}


@pytest.mark.parametrize("text", ["[" * 10**5 + "]" * 10**5, '{"a":' * 10**5, "9" * 10**6], ids=len)
def test_deep_or_long_json(path, text):
    write(path, text, {})
    assert not loads(path)


@pytest.mark.parametrize("member", ["totals", "columns", "products", "roundoff"])
@pytest.mark.parametrize("shape", [(10**12,), (2, 10**6, 10**6), (-1,), (2**64, 0)], ids=str)
def test_an_array_that_declares_a_huge_shape(original, path, member, shape):
    header, arrays = read(original)
    forged = io.BytesIO()
    fields = {"descr": "<f8", "fortran_order": False, "shape": shape}
    np.lib.format.write_array_header_1_0(forged, fields)
    forged.write(arrays.pop(member).tobytes())
    write(path, header, arrays)
    with zipfile.ZipFile(path, "a") as archive:
        archive.writestr(f"{member}.npy", forged.getvalue())
    assert not loads(path)


def test_a_directory_that_declares_huge_members(original, path):
    whole = original.read_bytes()
    with zipfile.ZipFile(original) as archive:
        names = archive.namelist()
    for name in names:
        sizes = whole.rindex(name.encode()) - 26  # packed and unpacked, in the central directory
        path.write_bytes(whole[:sizes] + struct.pack("<II", 2**31, 2**31) + whole[sizes + 8 :])
        assert not loads(path)


@pytest.mark.parametrize("width", [8000, 10**5])
def test_a_header_that_declares_many_features(original, path, width):
    header, arrays = read(original)
    header["schema"]["features"] = [f"x{j}" for j in range(width)]
    write(path, header, arrays)
    assert not loads(path)


@pytest.fixture
def formula():
    header, arrays = read(Path(__file__).with_name("format_1") / "formula.npz")
    return header, arrays, header["schema"]["layout"]


@pytest.mark.parametrize("depth", [30, 200, 400, 700, 10**4])
def test_a_deep_expression(formula, path, depth):
    header, arrays, _ = formula
    leaf = json.dumps(["column", "a"])
    text = json.dumps(header).replace(leaf, '["negative", ' * depth + leaf + "]" * depth, 1)
    write(path, text, arrays)
    assert loads(path) or depth > 30


@pytest.mark.parametrize(
    ("n_categories", "n_levels", "n_terms", "declared", "name_length"),
    [
        pytest.param(12, 10, 1, False, 1, id="a trillion columns"),
        pytest.param(40, 2, 1, False, 1, id="a term of many categories"),
        pytest.param(1, 8000, 1, False, 50_000, id="a long name in every column"),
        pytest.param(12, 0, 1000, False, 1, id="many margins without columns"),
        pytest.param(11, 2, 1, True, 1, id="many margins to join"),
    ],
)
def test_a_small_formula_that_stands_for_much(
    formula, path, n_categories, n_levels, n_terms, declared, name_length
):
    header, arrays, layout = formula
    names = [f"g{j}".ljust(name_length, "g") for j in range(n_categories)]
    values = sorted(map(str, range(n_levels)))
    levels = {"values": values, "kind": "text" if values else "", "declared": declared}
    category = layout["formula"]["factors"][0]
    layout["formula"]["factors"] = [{**category, "name": name} for name in names]
    layout["formula"]["terms"] = [names] * n_terms
    layout["levels"] = [levels] * n_categories
    write(path, header, arrays)
    assert not loads(path)


FITS = ["ols_aliased", "ols_robust", "ols_formula", "absorbed", "lasso_cv", "groups", "windows"]
FITS += ["effects", "effects_ridge", "stats_effects"]


@pytest.mark.parametrize("name", FITS)
def test_an_altered_fit_is_refused_or_stays_within_its_arrays(path, name):
    """Forged contents may give any error later, but the kernels must never read past an array."""
    rng, outcomes = random.Random(3), set()
    for _ in range(ROUNDS):
        header, arrays = read(Path(__file__).with_name("results_1") / f"{name}.npz")
        member = rng.choice([name for name, array in arrays.items() if array.size])
        node, key = rng.choice(list(places(header)))
        match rng.randrange(4):
            case 0:
                node[key] = copy.deepcopy(rng.choice(VALUES))
            case 1:
                arrays[member] = arrays[rng.choice(list(arrays))]
            case 2:
                arrays[member] = np.delete(arrays[member], 0, rng.randrange(arrays[member].ndim))
            case 3:
                arrays[member].flat[rng.randrange(arrays[member].size)] = rng.choice([0, 1, 99])
        write(path, header, arrays)
        try:
            result = lf.load(path)
        except lf.DataError as error:
            outcomes.add(path.name in str(error) and "refused")
            continue
        outcomes.add("opened")
        with warnings.catch_warnings(action="ignore"), contextlib.suppress(Exception):
            numbers(result)
    assert outcomes == {"opened", "refused"}


@pytest.mark.parametrize("name", edits.RESULTS)
def test_an_edited_result_is_refused_or_works(name):
    payload = edits.payload_of(name)
    assert edits.outcome(payload, (), payload) == []
    every = list(edits.edits(payload))
    for path, value in random.Random(4).sample(every, min(len(every), 80)):
        assert not edits.outcome(payload, path, value), (path, value)


@pytest.mark.parametrize(
    ("name", "where", "value"),
    [
        ("ols", "solution.fit_intercept", False),
        ("ols", "solution.model.effects", np.ones((2, 1, 2))),
        ("ols", "solution.ssr", -np.ones(1)),
        ("ols", "covariance.lags", 3),
        ("ols", "covariance.df", 10**20),
        ("ols", "covariance.whitening.matrix", np.zeros((2, 2))),
        ("ols", "covariance.whitening.of_mean", np.full(2, np.nan)),
        ("ols", "covariance.whitening.level_weights", np.ones(2)),
        ("ols_robust", "diagnostics.skew", 0.5),
        ("ols_robust", "diagnostics.influential_rows", []),
        ("effects_apart", "absorbed.effects.1.weights", np.zeros(6)),
        ("effects_apart", "absorbed.links.0.sets.0", np.full(7, 2, np.int32)),
        ("effects_apart", "absorbed.links.0.sets.1", np.zeros(6, np.int32)),
        ("instruments", "first_stage_f", np.ones(9)),
        ("lasso_cv", "alpha", np.full(1, np.nan)),
        ("groups", "order", np.arange(1, 7)),
        ("groups", "by", ["g"]),
        ("groups", "fit.fit_intercept", False),
        ("groups", "sums.records", np.zeros((5, 1, 72))),
        ("windows", "codes", np.full(60, 3, np.int32)),
        ("windows", "codes", None),
        ("windows", "estimates.forecast", None),
        ("windows_zoned", "times.zone", True),
        ("windows_fading", "index.range", [0, 59, 1]),
        ("t_test", "sd", np.ones(4)),
        ("summary", "html", "<div><script>alert(1)</script></div>"),
        ("summary", "html", '<div style="color:red" onclick="alert(1)">'),
        ("summary", "html", '<div style="background:url(a.png)">'),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_file_whose_parts_disagree_is_refused(path, name, where, value):
    keys = [int(key) if key.isdecimal() else key for key in where.split(".")]
    write_payload(edits.edited(edits.payload_of(name), keys, value), path)
    with pytest.raises(lf.DataError, match="is damaged"):
        lf.load(path)
