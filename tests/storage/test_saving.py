"""Every result can be saved and pickled, whole, and neither way names our internals."""

import copy
import datetime
import decimal
import enum
import io
import pickle
import uuid

import numpy as np
import pandas as pd
import pytest

import linreg_fast as lf
from catalogue import a, i, y
from linreg_fast._cli import main
from storage.released import FIRST, MAKERS, as_json, numbers

pytestmark = pytest.mark.filterwarnings("ignore::linreg_fast.AliasedWarning")

RESULTS = [name for name in MAKERS if name.islower()]


@pytest.fixture
def reloaded(tmp_path):
    def through_a_file(result):
        result.save(tmp_path / "result.npz")
        return lf.load(tmp_path / "result.npz")

    return through_a_file


@pytest.mark.parametrize("name", RESULTS)
def test_a_saved_result_keeps_every_bit(reloaded, name):
    result = MAKERS[name]()
    copies = [reloaded(result), pickle.loads(pickle.dumps(result)), copy.deepcopy(result)]
    expected = as_json(numbers(result))
    for found in copies:
        assert type(found) is type(result)
        assert as_json(numbers(found)) == expected


@pytest.mark.parametrize("name", MAKERS)
def test_a_pickle_names_nothing_of_ours_but_its_loader(name):
    named = set()

    class Watching(pickle.Unpickler):
        def find_class(self, module, name):
            named.update([f"{module}.{name}"] * module.startswith("linreg_fast"))
            return super().find_class(module, name)

    Watching(io.BytesIO(pickle.dumps(MAKERS[name]()))).load()
    assert named == {"linreg_fast._restore" if name in RESULTS else f"linreg_fast.sklearn.{name}"}


def test_a_fit_of_some_columns_and_one_group_s_fit_are_saved(reloaded):
    stats = lf.accumulate("y + z ~ g * a + flag", data=FIRST)
    groups = lf.ols_by("y + z ~ a + g", data=FIRST, by=["flag"])
    for fit in stats.ols(["g", "a"]), stats.lasso(0.1, features=["g"]), groups.fit(True, "z"):
        assert np.array_equal(reloaded(fit).predict(FIRST), fit.predict(FIRST))


def three(*labels):
    return np.fromiter((labels[k % 3] for k in i), object)


DAYS = pd.date_range("2024-03-30", periods=3, tz="Europe/Oslo")
LABELS = {
    "float32": np.float32([0.1, 0.2, 0.3])[i % 3],
    "uint64": np.uint64([1, 2**63, 2**64 - 1])[i % 3],
    "zoned": pd.Series(DAYS[i % 3]),
    "durations": np.array([1, 2, 3], "m8[h]")[i % 3],
    "bins": pd.Series(pd.cut(i, 3)),
    "periods": pd.Series(pd.period_range("2024-01", periods=3, freq="M")[i % 3], dtype="category"),
    "text": three("=1+1", "größe", "\ud800"),
    "mixed": three(1, 2.5, "1"),
    "long": three(2**70, 2**70 + 1, -1),
    "bytes": three(b"a", b"\xff", b""),
    "decimals": three(*map(decimal.Decimal, ["0.1", "0.2", "1e30"])),
    "ids": three(*(uuid.UUID(int=k) for k in range(3))),
    "dates": three(*(datetime.date(2024, 1, day) for day in (1, 2, 3))),
    "clocks": three(*map(datetime.time, range(3))),
    "tuples": three((1, "a"), (1, "b"), (2, "a")),
}


@pytest.mark.parametrize("kind", LABELS)
def test_labels_come_back_as_they_were(reloaded, kind):
    labels = LABELS[kind]
    fit, groups = lf.ols(a, y, absorb=labels), lf.ols_by(a, y, by=labels)
    assert reloaded(fit).effects == fit.effects
    assert np.array_equal(reloaded(fit).predict(a, absorb=labels), fit.predict(a, absorb=labels))
    assert reloaded(groups).keys.tolist() == groups.keys.tolist()
    for key in groups.keys:
        assert np.array_equal(reloaded(groups)[key].params, groups[key].params)
    assert (0.1 in reloaded(groups)) == (0.1 in groups)


class Shop(enum.Enum):
    NORTH, SOUTH, WEST = range(3)


def test_a_label_that_only_pickle_can_hold_is_refused_and_the_old_file_stays(tmp_path):
    fit, path = lf.ols(a, y, absorb=three(*Shop)), tmp_path / "fit.npz"
    path.write_text("earlier")
    with pytest.raises(TypeError, match=r"labels of the type Shop.* use pickle"):
        fit.save(path)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["earlier"]
    again = pickle.loads(pickle.dumps(fit))
    assert np.array_equal(
        again.predict(a, absorb=three(*Shop)), fit.predict(a, absorb=three(*Shop))
    )


INDEXES = {
    "range": pd.RangeIndex(5, 125, 2, name="row"),
    "text": pd.Index([f"r{k}" for k in i]),
    "gaps": pd.Index([None, *i[1:]], dtype="Int64"),
    "days": pd.date_range("2024-01-01", periods=60, name="day"),
    "zoned": DAYS[i % 3],
    "periods": pd.period_range("2024-01", periods=60, freq="M"),
    "bins": pd.CategoricalIndex(pd.cut(i, 3)),
    "panel": pd.MultiIndex.from_product([[f"f{k}" for k in range(20)], DAYS], names=["firm", 0]),
}


@pytest.mark.parametrize("kind", INDEXES)
def test_windows_keep_their_index(reloaded, kind):
    fits = lf.rolling_ols("y ~ a", data=pd.DataFrame({"a": a, "y": y}, INDEXES[kind]), window=9)
    pd.testing.assert_frame_equal(reloaded(fits).to_frame(), fits.to_frame())


def test_a_saved_fit_is_not_taken_for_statistics_or_overwritten_by_them(tmp_path, capsys):
    path, rows = tmp_path / "fit.npz", tmp_path / "rows.csv"
    lf.ols(a, y).save(path)
    with pytest.raises(lf.DataError, match=r"fit\.npz' holds a saved OLSFit.*lf\.load"):
        lf.SufficientStats.load(path)
    pd.DataFrame({"a": a, "y": y}).to_csv(rows)
    assert main(["accumulate", str(rows), "y ~ a", "-o", str(path)]) == 1
    assert "will not overwrite" in capsys.readouterr().err
