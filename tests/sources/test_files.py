"""Which files a path stands for, and what their folders' names hold."""

import os
import shutil

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pyarrow import dataset

import linreg_fast as lf
from catalogue import a, e, i, y
from linreg_fast._core.time.zones import zone_of
from linreg_fast._sources.recognise import open_data
from linreg_fast._sources.request import Request

FRAME = pd.DataFrame({"a": a, "y": y + e})


def write(path, frame=FRAME):
    path.parent.mkdir(parents=True, exist_ok=True)
    frame.to_parquet(path)
    return path


@pytest.mark.parametrize(
    ("format", "marker"),
    [
        ("Delta", "_delta_log/00000000000000000000.json"),
        ("Iceberg", "metadata/00001-6e2a.metadata.json"),
        ("Iceberg", "metadata/v1.metadata.json"),
        ("Hudi", ".hoodie/hoodie.properties"),
    ],
)
@pytest.mark.posix("symbolic links for ordinary users")
def test_the_folder_of_a_table_format_is_refused_however_it_is_reached(tmp_path, format, marker):
    table = tmp_path / "lake" / "sales [1]"
    paths = [write(table / "data" / "g=a" / f"{name}.parquet") for name in ("removed", "current")]
    (table / marker).parent.mkdir()
    (table / marker).write_text("{}")
    link = tmp_path / "link"
    link.symlink_to(table / "data")
    ways = table, table.parent, table / "data", tmp_path / "lake/**/*.parquet", link, paths
    for data in *ways, dataset.dataset(list(map(str, paths))):
        with pytest.raises(lf.DataError, match=rf"sales \[1\] is an? {format} table.* pass that"):
            lf.ols("a", "y", data=data)
    assert lf.ols("a", "y", data=paths[1]).nobs == 60


@pytest.mark.parametrize("link", ["to a folder", "to a file", "hard"])
@pytest.mark.posix("symbolic links for ordinary users")
def test_a_file_that_a_link_doubles_is_refused(tmp_path, link):
    path = write(tmp_path / "2024" / "1.parquet")
    if link == "to a folder":
        (tmp_path / "latest").symlink_to("2024")
    else:
        (os.link if link == "hard" else os.symlink)(path, tmp_path / "latest.parquet")
    with pytest.raises(lf.DataError, match=r"1\.parquet is given 2 times, also as .*latest"):
        lf.ols("a", "y", data=tmp_path)
    assert lf.ols("a", "y", data=tmp_path / "latest*").nobs == 60


@pytest.mark.posix("symbolic links for ordinary users")
def test_a_link_to_a_folder_above_it_is_refused(tmp_path):
    write(tmp_path / "2024" / "1.parquet")
    (tmp_path / "2024" / "all").symlink_to("..")
    with pytest.raises(lf.DataError, match="all links to a folder above it"):
        lf.ols("a", "y", data=tmp_path)


def test_a_tilde_in_a_path_does_not_make_it_a_formula(tmp_path):
    path = write(tmp_path / "PROGRA~1" / "1.parquet")
    fit = lf.ols("a", "y", data=path)
    assert np.array_equal(fit.predict(str(path)), fit.predict(data=path))


def test_a_hidden_copy_of_a_partition_is_passed_over(tmp_path):
    write(tmp_path / "g=a" / "_id=7" / "1.parquet")
    shutil.copytree(tmp_path / "g=a", tmp_path / ".g=a.bak")
    assert lf.ols("a", "y", data=tmp_path).nobs == 60


HOURS = pd.date_range("2024-03-01", periods=3, freq="7h", unit="ns")
PARTITIONS = {
    "empty text": ["", "a", "b"],
    "nanoseconds": HOURS,
    "a zone": HOURS.tz_localize("Asia/Tokyo"),
    "leading zeros": ["02134", "10001", "94103"],
    "digits as text": ["2134", "10001", "94103"],
    "the word NULL": ["NULL", "a", "b"],
}


@pytest.mark.parametrize("case", PARTITIONS)
def test_partition_values_are_those_of_the_frame_that_was_written(tmp_path, case):
    frame = FRAME.assign(g=pd.Series(PARTITIONS[case]).take(i % 3).array)
    frame.to_parquet(tmp_path, partition_cols=["g"])
    formula = "y ~ a + g" if frame.g.dtype.kind == "M" else "y ~ a + C(g)"
    fit, expected = (lf.ols(formula, data=data) for data in (tmp_path, frame))
    assert fit.names == expected.names
    assert_allclose(fit.predict(frame), expected.predict(frame))


def partition(tmp_path, values, role):
    for value in values:
        write(tmp_path / f"g={value}" / "1.parquet", FRAME[:1])
    data = open_data(Request(data=[tmp_path / f"g={value}" for value in values]))
    return data.partitions({"g": role})["g"]


@pytest.mark.parametrize("values", [["a", "b", "NULL"], ["1", "2", "NULL"], ["1", "2", ""]])
def test_duckdbs_null_folder_is_missing_and_so_is_an_empty_number(tmp_path, values):
    partition(tmp_path, values, "any")
    stats = lf.accumulate("y ~ g", data=tmp_path, missing="drop")
    assert (stats.nobs, stats.n_dropped) == (2, 1)


@pytest.mark.parametrize("values", [["1.1", "1.10"], ["1", "1.0"], ["02134", "7"], ["0x1F", "7"]])
def test_folders_that_numbers_would_merge_or_shorten_are_text(tmp_path, values):
    assert partition(tmp_path, values, "label").levels.tolist() == values


def test_a_folder_with_leading_zeros_is_a_number_where_one_is_needed(tmp_path):
    assert np.array_equal(partition(tmp_path, ["01", "12"], "number"), [1, 12])


@pytest.mark.parametrize(("offset", "zone"), [("+0100", "+01:00"), ("+0200", "mixed")])
def test_times_in_folder_names_carry_their_offset(tmp_path, offset, zone):
    values = ["2024-03-01 00%3A00%3A00+0100", f"2024-04-01 00%3A00%3A00{offset}"]
    assert zone_of(partition(tmp_path, values, "any")) == zone
