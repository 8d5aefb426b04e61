import bz2
import datetime
import gzip
import lzma
import random

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose

import linreg_fast as lf
from catalogue import NOISY, NOISY_BSE, X, a, b, e, i, y
from linreg_fast._core.coded import Coded
from linreg_fast._core.time.zones import zone_of
from linreg_fast._sources.recognise import open_data
from linreg_fast._sources.request import Request

ROWS = [f"{u:g},{v:g},{t},shop {k % 7}" for k, u, v, t in zip(i, a, b, y + e, strict=True)]
CLEAN = "\n".join(["a,b,y,note", *ROWS, ""])
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")


@pytest.fixture
def saved(tmp_path):
    def save(text, name="it's a table.csv"):
        path = tmp_path / name
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return path

    return save


@pytest.fixture(params=["one block", "many blocks"])
def blocks(request, monkeypatch):
    if request.param == "many blocks":
        monkeypatch.setattr("linreg_fast._sources.files.csv.blocks.BLOCK_BYTES", 150)


def read(path, role, **options):
    """The values of column x, with None for a missing one."""
    values = []
    for chunk in open_data(Request.of(None, None, {"data": path, **options})).read({"x": role}):
        column = chunk.columns["x"]
        if isinstance(column, Coded):
            values += [column.levels[code] if code >= 0 else None for code in column.codes]
        else:
            values += column.tolist()
    return values


def table_of(cells, delimiter=",", other="1"):
    return "".join(f'{other if k else "n"}{delimiter}"{c}"\n' for k, c in enumerate(["x", *cells]))


def with_line(number, line, text=CLEAN):
    lines = text.split("\n")
    return "\n".join([*lines[: number - 1], line, *lines[number:]])


FORMS = {
    "clean": CLEAN,
    "no last line end": CLEAN.rstrip(),
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "decimal commas": EUROPEAN,
    "decimal commas and tabs": EUROPEAN.replace(";", "\t"),
    "all quoted": '"' + EUROPEAN.replace(";", '","').replace("\n", '"\n"')[:-1],
    "byte order mark": "\ufeff" + CLEAN,
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "blank lines": "\n" + CLEAN.replace("shop 3\n", "shop 3\n\n  \n\u00a0\n") + "\n\n",
    "empty rows": CLEAN.replace("shop 3\n", "shop 3\n,,,\n") + ",,,",
    "title": "Marks, by shop\nExported on Monday\n\n" + CLEAN,
    "title in a sheet": "sep=;\nMarks, by shop;;;\n;;;\n" + EUROPEAN,
    "title as wide as the table": "Marks, by shop, May, 2024\n# a, b, c, d, e\n" + CLEAN,
    "capitals": CLEAN.upper(),
    "a delimiter after the header": CLEAN.replace("note", "note,"),
    "padding": CLEAN.replace(",", " , "),
    "padded quotes": CLEAN.replace(",shop", ', "shop,').replace("\n", '"\n').replace('e"', "e"),
    "index column": "," + "".join(f"{k or ''},{r}\n" for k, r in enumerate(CLEAN.splitlines()))[1:],
    "trailing delimiters": CLEAN.replace("\n", ",\n"),
    "lines within cells": CLEAN.replace("shop 3", '"shop\n1,2,3,""3"""'),
    "inch marks": CLEAN.replace("shop 3", 'shop 3"'),
    "semicolons within cells": CLEAN.replace("shop ", "shop;"),
    "text after a quote": CLEAN.replace("shop 3", '"shop" 3'),
    "paths that end in a backslash": CLEAN.replace("shop 3", '"C:\\a, b\\"'),
}


@pytest.mark.usefixtures("blocks")
@pytest.mark.parametrize("form", FORMS)
def test_a_file_as_people_save_it_gives_the_clean_answer(saved, form):
    fit = lf.ols(["a", "b"], "y", data=saved(FORMS[form]), cluster="note")
    assert fit.nobs == 60
    assert_allclose([fit.params, fit.bse], [NOISY, lf.ols(X, y + e, cluster=i % 7).bse])


def as_r_writes(delimiter, quote='"'):
    rows = [["a", "b", "y", "note"], *([f"{k}", *row.split(",")] for k, row in enumerate(ROWS, 1))]
    words = "a", "b", "y", "note"
    return "".join(
        delimiter.join(
            f"{quote}{cell}{quote}" if j in (0, 4) or cell in words else cell
            for j, cell in enumerate(row)
        )
        + "\n"
        for row in rows
    )


WRITTEN_BY_TOOLS = {
    "write.table": as_r_writes(" "),
    "write.table with commas": as_r_writes(","),
    "write.table with tabs and no quotes": as_r_writes("\t", ""),
    "write.table with commas in text": as_r_writes(" ").replace("shop ", "shop, "),
    "write.csv": '"",' + as_r_writes(","),
    "pandas": "," + as_r_writes(",", ""),
    "spaces": CLEAN.replace("shop ", "shop").replace(",", " "),
    "a comma after every row": CLEAN.replace("\n", ",\n").replace("note,", "note"),
    "Spark": CLEAN.replace("shop 3", r'"shop \"3\", 27\", \\"').replace("shop 4", r'"4\""'),
    "Spark with lines in cells": CLEAN.replace("shop 3", '"shop \\"3\\",\nand more"'),
}


@pytest.mark.usefixtures("blocks")
@pytest.mark.parametrize("form", WRITTEN_BY_TOOLS)
def test_a_file_as_tools_write_it_gives_the_clean_answer(saved, form):
    fit = lf.ols("y ~ .", data=saved(WRITTEN_BY_TOOLS[form]), cluster="note")
    assert fit.names == ["Intercept", "a", "b"]
    assert_allclose([fit.params, fit.bse], [NOISY, lf.ols(X, y + e, cluster=i % 7).bse])


def test_a_short_title_above_years_is_not_a_header_above_row_names(saved):
    path = saved("Sales, by year\ny,2023,2024\n" + "".join(row[:-7] + "\n" for row in ROWS))
    assert len(lf.ols("y ~ .", data=path).names) == 3


@pytest.mark.parametrize("length", [200_000, 3_000_000])
def test_a_long_cell_in_an_unused_column_does_no_harm(saved, length):
    text = CLEAN.replace("shop 0", '"' + "word, \n" * (length // 7) + '"', 1)
    assert_allclose(lf.ols("y ~ a + b", data=saved("Marks\n" + text)).params, NOISY)


@pytest.mark.usefixtures("blocks")
@pytest.mark.parametrize(("escape", "letters"), [('""', 'a",; é\n\\'), ('\\"', 'a",; é')])
@pytest.mark.parametrize("seed", range(5))
def test_any_quoted_text_comes_back_as_it_was(saved, seed, escape, letters):
    choose = random.Random(seed).choices
    labels = ["q" + "".join(choose(letters, k=5)) + "z" for _ in range(40)]
    path = saved(table_of(label.replace('"', escape) for label in labels))
    assert read(path, "label") == labels


def test_each_file_has_its_own_layout_and_may_be_compressed(saved, tmp_path):
    saved(gzip.compress(CLEAN.encode()), "k=1/1.csv.gz")
    saved(bz2.compress(EUROPEAN.encode()), "k=2/2.csv.bz2")
    swapped = "".join(f"{t}\t{v}\t{u}\n" for u, v, t in zip(a, b, y + e, strict=True))
    saved(lzma.compress(f"y\tb\ta\n{swapped}".encode()), "k=3/3.tsv.xz")
    saved("a,b,y", "k=4/4.csv")
    fit = lf.ols(["a", "b", "k"], "y", data=tmp_path)
    assert_allclose(fit.params, [*NOISY, 0], atol=1e-9)
    assert fit.nobs == 180
    saved("a,y\n1,2\n", "k=4/4.csv")
    with pytest.raises(lf.DataError, match=r"4\.csv has no column 'b'"):
        lf.ols(["a", "b"], "y", data=tmp_path)


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_another_encoding_must_be_named(saved, encoding):
    path = saved(CLEAN.replace("a,b", 'Größe,"b ""2"""', 1).encode(encoding))
    with pytest.raises(lf.DataError, match=r"table\.csv is not utf-8 text.* encoding="):
        lf.ols("Größe", "y", data=path)
    assert_allclose(lf.ols(["Größe", 'b "2"'], "y", data=path, encoding=encoding).bse, NOISY_BSE)


@pytest.mark.parametrize("damage", ["cut", "one bit"])
def test_a_damaged_gzip_is_named(saved, damage):
    data = bytearray(gzip.compress(CLEAN.encode(), compresslevel=0))
    data[data.index(b"shop 3")] ^= 1
    with pytest.raises(lf.DataError, match=r"x\.csv\.gz is damaged or cut short"):
        lf.ols("a", "y", data=saved(bytes(data[:-99] if damage == "cut" else data), "x.csv.gz"))


@pytest.mark.parametrize("suffix", ["gz", "bz2", "xz"])
def test_a_damaged_archive_is_named_before_its_garbage_is_taken_for_a_header(saved, suffix):
    rows = "".join(f"{u},{v}\n" for u, v in np.random.default_rng(0).normal(size=(9000, 2)))
    data = {"gz": gzip, "bz2": bz2, "xz": lzma}[suffix].compress(f"x,y\n{rows}".encode())
    for position in (len(data) * k // 9 for k in range(1, 9)):
        damaged = data[:position] + bytes([data[position] ^ 1]) + data[position + 1 :]
        with pytest.raises(lf.DataError, match=rf"x\.csv\.{suffix} is damaged or cut short"):
            lf.ols("y ~ x", data=saved(damaged, f"x.csv.{suffix}"))


FAULTS = {
    "a short row": (with_line(30, "1,2,3"), "line 30 .* has 3 cell"),
    "a long last row": (with_line(61, "1,2,3,shop,4"), "line 61 .* has 5 cell"),
    "an error code": (with_line(30, "#DIV/0!,2,3,shop"), "'a' must .* line 30 .* '#DIV/0!'"),
    "an open quote": (with_line(58, '1,2,3,"shop'), "line 58 .* quote"),
    "two open quotes": (with_line(31, '1,2,3,"b', with_line(29, '1,2,3,"a')), "line 29 .* quote"),
    "a cut in quotes": (CLEAN + '1,2,3,"sho', "line 62 .* quote"),
    "a second header": (CLEAN + CLEAN, "line 62 .* has 'a'"),
    "a row of sums": (CLEAN + "300,360,420,Total\n", "line 62 .* 'Total'"),
    "sums and more": (CLEAN + "300,360,420,Total\n60,60,60,n\n", "line 62 .* 'Total'"),
    "sums of rows since removed": (CLEAN + "500,560,620,Total\n", "line 62 .* 'Total'"),
    "sums beside a ratio": (CLEAN + "301,0.4,421,Total\n", "line 62 .* 'Total'"),
    "sums of subtotals": (
        "k,a,b,y\np,1,2,3\nq,3,4,7\nTotal,4,6,10\nr,2,1,1\ns,1,1,1\nt,1,1,1\nTotal,4,3,3\nTotal,8,9,13\n",
        "line 9 .* 'Total'",
    ),
    "a subtotal": (CLEAN + "9,9,9,Subtotal\n", "line 62 .* 'Subtotal'"),
    "a header that lacks a name": (CLEAN.replace(",note", ""), "line 2 .* has 4 cell.* a name"),
    "decimal commas between commas": ("a,b,y\n1,7,2,5\n2,3,1,5\n3,1,4,5\n", "line 2 .* 4 cell"),
    "a cell after the last comma": (
        with_line(50, "1,2,3,shop,4", WRITTEN_BY_TOOLS["a comma after every row"]),
        "line 50 .* has 5 cell",
    ),
    "a fault below empty and long rows": (
        with_line(30, "?,2,3,shop", with_line(28, ",,,", with_line(26, '1,2,3,"a\nb"'))),
        r"line 30 .* '\?'",
    ),
    "a row of means": ("k,a,b,y\np,1,2,3\nq,3,4,7\nAverage,2,3,5\n", "line 4 .* 'Average'"),
    "rows above the header": (with_line(1, "1,2,3,shop\na,b,y,note"), "has no column 'a'"),
    "an empty cell": (with_line(30, ",,,shop"), r"missing value .* 'a', row 28 of .*table\.csv"),
    "repeated names": (CLEAN.replace("note", "a"), "named more than once: 'a'"),
    "nothing": ("", "is empty"),
}


@pytest.mark.usefixtures("blocks")
@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_is_named_with_its_line(saved, fault):
    text, message = FAULTS[fault]
    with pytest.raises(lf.DataError, match=message):
        lf.ols(["a", "b"], "y", data=saved(text))


@pytest.mark.parametrize("row", ["5,6,7,Total", "40,6,77,TOTAL", "0,0,0,Sum"])
@pytest.mark.parametrize("line", [59, 61])
def test_a_firm_called_total_is_a_row(saved, row, line):
    assert lf.ols("y ~ a + b", data=saved(with_line(line, row)), cluster="note").nobs == 60


def test_a_row_of_sums_needs_no_label_to_be_refused(saved):
    rows = "g,x,y\na,1,1.5\nb,2,3\nc,3,2\nd,5,1\n"
    with pytest.raises(lf.DataError, match=r"line 6 .* has the sums"):
        lf.ols("y ~ x", data=saved(rows + ",11,7.5\n"))
    for last in ",11,7.4", "e,,7.5":
        assert lf.ols("y ~ x", data=saved(f"{rows}{last}\n"), missing="drop").nobs >= 4


def test_an_unclosed_quote_does_not_draw_the_file_into_memory(saved, monkeypatch):
    monkeypatch.setattr("linreg_fast._sources.files.csv.blocks.BLOCK_BYTES", 100)
    monkeypatch.setattr("linreg_fast._sources.files.csv.blocks.MAX_ROW_BYTES", 300)
    path = saved(with_line(3, '1,2,3,"shop', with_line(60, '1,2,3,shop"')))
    with pytest.raises(lf.DataError, match=r"line 3 .* quote"):
        lf.ols("a", "y", data=path)


def test_pyarrow_converts_plain_numbers_as_it_splits_them(saved, monkeypatch):
    from pyarrow import csv

    tables, read_csv = [], csv.read_csv

    def recorded(*arguments):
        tables.append(read_csv(*arguments))
        return tables[-1]

    monkeypatch.setattr(csv, "read_csv", recorded)
    lf.ols(["a", "b"], "y", data=saved(with_line(9, "NA,2,3,shop")), missing="drop")
    assert [table.schema.types for table in tables] == [[pa.int64(), pa.int64(), pa.float64()]]


@pytest.mark.parametrize("whole", [2**63 - 1, 2**64 - 1])
def test_long_integers_keep_their_digits_in_blocks_after_fractions(saved, monkeypatch, whole):
    monkeypatch.setattr("linreg_fast._sources.files.csv.blocks.BLOCK_BYTES", 150)
    assert read(saved(table_of([0.5] + [whole] * 30)), "number")[-1] == whole


@pytest.mark.usefixtures("blocks")
@pytest.mark.parametrize("role", ["number", "any"])
@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["3"] * 300 + ["0.5"], [3] * 300 + [0.5]),
        (["3"] * 300 + ["2,5"], [3] * 300 + [2.5]),
        (["NA"] * 300 + ["2.5"], [None] * 300 + [2.5]),
        (["1", "", "NA", " NaN", "null"], [1, None, None, None, None]),
        (["1", "Null", "na", "2.5"], [1, None, None, 2.5]),
        (["1,200.5", "1,200", "+3", "−4e2"], [1200.5, 1200, 3, -400]),
        (["1.200,5", "1.200", "1 200", ",5"], [1200.5, 1200, 1200, 0.5]),
        (["1800000000000000001", " NA"], [1800000000000000001, None]),
        (["18,000,000,000,000,000,001"], [18000000000000000001]),
        (["TRUE", "false", ""], [True, False, None]),
    ],
)
def test_numbers_in_any_notation(saved, role, cells, expected):
    assert read(saved(table_of(cells)), role) == expected


@pytest.mark.usefixtures("blocks")
@pytest.mark.parametrize("role", ["number", "any"])
@pytest.mark.parametrize(
    ("cells", "culprit"),
    [
        (["2.5"] * 50 + ["2,5"], "'2,5'"),
        (["2.5"] * 50 + ["1,20.5"], "'1,20.5'"),
        (["#DIV/0!"] * 5 + ["1"], "'#DIV/0!'"),
        (["none"] * 50 + list(range(99)), "na_values"),
        (["950", "1.200"], "'1.200' .* decimal="),
        (["$1.50", "$2"], r"'\$1.50'"),
        (["12%", "15%"], "'12%'"),
        (["01/02/2024", "02/02/2024"], "'01/02/2024' in line 2 .* date_order="),
        (["13/01/2024"] * 50 + ["01/13/2024"], "day first.* line 52 .* '01/13/2024'"),
        (["31/01/2024", "30/02/2024"], "'30/02/2024'"),
        (["31/01/24"], "four digits"),
        (["3 Jan 24"], "four digits"),
        (["3 Jan 2024 13:00 AM"], "13:00 AM"),
        (["3 Jan 2024 1:00 EST"], "EST"),
    ],
)
def test_what_nearly_is_a_number_is_neither_guessed_nor_a_category(saved, role, cells, culprit):
    with pytest.raises(lf.DataError, match=f"column 'x' .*{culprit}"):
        read(saved(table_of(cells)), role)


def test_thousands_are_told_from_fractions_by_other_columns_or_the_user(saved):
    assert read(saved(table_of(["1.234"])), "number") == [1.234]
    assert read(saved(table_of(["1.234"], ";", other="2,5")), "number") == [1234]
    assert read(saved(table_of(["1.234"], ";", other="2.5")), "number") == [1.234]
    assert read(saved(table_of(["1,234"], ",", other="2.5")), "number") == [1234]
    for cell, delimiter, point, comma in ("1.234", ";", 1.234, 1234), ("1,234", ",", 1234, 1.234):
        path = saved(table_of([cell], delimiter))
        with pytest.raises(lf.DataError, match=f"'{cell}' in line 2 .* decimal="):
            read(path, "number")
        assert [read(path, "number", decimal=mark) for mark in ".,"] == [[point], [comma]]


def test_a_single_column_may_have_decimal_commas(saved):
    assert read(saved("x\n1,5\n2,5\n"), "number") == [1.5, 2.5]


def test_another_letter_case_never_takes_a_column_twice_or_over_an_exact_name(saved):
    assert read(saved("X,x\n1,2\n"), "number") == [2]
    with pytest.raises(lf.DataError, match="no column 'y'"):
        lf.ols("y ~ .", data=saved("x,Y\n1,2\n2,5\n"))


@pytest.mark.parametrize("name", ["book.XLSX", "rows.csv.zip"])
def test_another_format_is_named_and_not_taken_for_another_encoding(saved, name):
    with pytest.raises(lf.DataError, match="only Parquet and CSV"):
        lf.ols("a", "y", data=saved(b"PK\xff", name))


def test_further_missing_values(saved):
    path = saved(table_of(["?", "1.5", "NA", "-999", "-999.0"]))
    with pytest.raises(lf.DataError, match=r"line 2 .* na_values=\['\?'\]"):
        read(path, "number")
    assert read(path, "number", na_values=["?", -999]) == [None, 1.5, None, None, None]
    assert read(path, "number", na_values="?") == [None, 1.5, None, -999, -999]


def test_iso_times_are_seconds_in_utc(saved):
    for cells in (
        ["1970-01-02", "1970-01-02 00:00:01", "1970-01-02T00:00:02.000000000"],
        ["1970-01-02T00:00:00Z", "1970-01-02 01:00:01+01:00", "1970-01-01T23:00:02-01:00"],
    ):
        path = saved("t,y\n" + "".join(f"{cell},{k}\n" for k, cell in enumerate(cells)))
        assert_allclose(lf.ols("t", "y", data=path).params, [-86400, 1])


@pytest.mark.usefixtures("blocks")
@pytest.mark.parametrize("role", ["number", "any", "label"])
@pytest.mark.parametrize(
    "spelling",
    [
        "{0:%d/%m/%Y}",
        "{0:%d.%m.%Y, %H:%M}",
        "{0.month}/{0.day}/{0.year} {0:%I:%M:%S %p}",
        "{0:%Y/%m/%d} {0.hour}:00",
        "{0:%Y-%m-%d %H:%M:%S} UTC",
        "{0:%d-%b-%Y}",
        "{0:%A, %B} {0.day}th, {0.year}",
    ],
)
def test_dates_in_any_spelling_that_the_column_settles(saved, role, spelling):
    hours = 12 if ":00" in spelling or "%M" in spelling else 24
    times = [datetime.datetime(2024, 2, 1) + datetime.timedelta(hours=hours * k) for k in range(30)]
    assert read(saved(table_of([*map(spelling.format, times), "NA"])), role) == [*times, None]


def test_the_order_of_day_and_month_comes_from_any_file_or_the_user(saved):
    vague, clear = saved(table_of(["01/02/2024"]), "1.csv"), saved(table_of(["1/13/2024"]), "2.csv")
    january, february = datetime.datetime(2024, 1, 2), datetime.datetime(2024, 2, 1)
    assert read([vague, clear], "number")[0] == january
    assert read(vague, "number", date_order="mdy") == [january]
    assert read(vague, "number", date_order="dmy") == [february]
    assert read(vague, "label") == ["01/02/2024"]
    assert read(saved(table_of(["01/01/2024"])), "number") == [datetime.datetime(2024, 1, 1)]
    with pytest.raises(lf.DataError, match="day first"):
        read(clear, "number", date_order="dmy")


@pytest.mark.usefixtures("blocks")
@pytest.mark.parametrize(
    ("last", "expected"),
    [("8", [7, 8]), ("7.0", [7.0, 7.0]), ("A7", ["7", "A7"]), ("007", ["7", "007"])],
)
def test_labels_have_one_type_in_every_block_and_file(saved, last, expected):
    paths = [saved(table_of(["7"] * 50), "1.csv"), saved(table_of(["7"] * 50 + [last]), "2.csv")]
    labels = read(paths, "label")
    assert labels == expected[:1] * 100 + expected[1:]
    assert set(map(type, labels)) == {type(expected[0])}


@pytest.mark.parametrize("codes", [("1.1", "1.10"), ("2", "2.00"), ("0.1", "0.10000000000000001")])
def test_codes_that_spell_one_number_stay_apart(saved, codes):
    files = [f"g,y\n{code},{k}\n{code},{k}\n3.5,7\n3.5,7\n" for k, code in enumerate(codes)]
    together = saved(files[0] + files[1].removeprefix("g,y\n"))
    for data in together, [saved(text, f"{k}.csv") for k, text in enumerate(files)]:
        assert_allclose(lf.ols("y ~ 0 + C(g)", data=data).params, [0, 1, 7], atol=1e-12)


def test_spellings_that_can_mean_only_one_thing_are_one_label(saved):
    assert read(saved(table_of(["1.50", "2.00", "1.50"])), "label") == [1.5, 2, 1.5]
    assert read(saved(table_of(["-0.0", "0.0", "0"])), "label") == [0, 0, 0]
    assert read(saved(table_of(["TRUE", "true"])), "label") == [True, True]
    assert len(set(read(saved(table_of(["2024-01-31", "31 Jan 2024"])), "label"))) == 1


REGIONS = "region,x,y\n" + "".join(
    f"{region},{k},{k + effect}\n"
    for region, effect in [("NA", 5), ("EU", 2), ("AS", 0)]
    for k in range(30)
)


@pytest.mark.usefixtures("blocks")
def test_na_is_a_label_if_the_user_says_so(saved):
    path = saved(REGIONS)
    fit = lf.ols("y ~ x + region", data=path, keep_default_na=False)
    listed = lf.ols("y ~ x + C(region, levels=['AS', 'EU', 'NA'])", data=path)
    for each in fit, listed:
        assert_allclose(sorted(each.params), [0, 1, 2, 5], atol=1e-12)
        assert_allclose(each.predict(path), pd.read_csv(path).y, atol=1e-12)
    assert lf.ols("x", "y", data=path, absorb="region", keep_default_na=False).nobs == 90
    assert lf.ols("y ~ x + region", data=path, missing="drop").nobs == 60


@pytest.mark.parametrize("role", ["number", "any", "label"])
def test_na_stays_missing_among_numbers_and_so_do_empty_cells(saved, role):
    assert read(saved(table_of(["1", "NA"])), role, keep_default_na=False) == [1, None]
    path = saved(table_of(["EU", "null", "", "?"]))
    assert read(path, "any", keep_default_na=False, na_values="?") == ["EU", "null", None, None]


@pytest.mark.parametrize(
    ("model", "options"), [("y ~ region", {}), ("y ~ x", {"cluster": "region"})]
)
def test_the_error_for_a_missing_label_shows_the_cell_and_the_option(saved, model, options):
    with pytest.raises(lf.DataError, match=r"'NA'.* 'region', line 2 .* keep_default_na=False"):
        lf.ols(model, data=saved(REGIONS), **options)


@pytest.mark.usefixtures("blocks")
@pytest.mark.parametrize("role", ["number", "any", "label"])
@pytest.mark.parametrize(
    ("first", "last", "zone"),
    [
        ("+09:00", "+0900", "+09:00"),
        ("-03", "-03:00", "-03:00"),
        (" UTC", "Z", "UTC"),
        ("+01:00", "+02:00", "mixed"),
        ("", "", None),
    ],
)
def test_times_carry_their_offset(saved, role, first, last, zone):
    cells = ["NA", *[f"2024-03-01 09:30{first}"] * 9, f"2024-04-01 09:30:01{last}", "NA"]
    *_, chunk = open_data(Request(data=saved(table_of(cells)))).read({"x": role})
    assert zone_of(chunk.columns["x"]) == zone


def test_labels_that_are_known_to_be_text_stay_text(saved):
    assert read(saved(table_of(["7", " 8", ""])), frozenset()) == ["7", "8", None]
    assert read(saved("n\n1\n", "x=7/1.csv"), frozenset()) == ["7"]


def test_words_and_bands_are_categories(saved):
    for cells in ["north", "south", "7", "north"], ["18-24", "25-64", "65+"], ["2024-01"]:
        assert read(saved(table_of([*cells, "NA"])), "any", missing="drop") == [*cells, None]


def test_a_late_fraction_after_a_million_integers(saved):
    path = saved("x,y\n" + "1000,2001\n3,7\n" * 500_000 + "0.5,2\n")
    fit = lf.ols("x", "y", data=path)
    assert (fit.nobs, fit.ssr) == (1_000_001, pytest.approx(0, abs=1e-9))
    assert np.allclose(fit.params, [1, 2])


def test_the_islp_files(reference_data):
    sales = lf.ols(
        ["TV", "radio", "newspaper"], "sales", data=reference_data / "islp/Advertising.csv"
    )
    assert_allclose(sales.params, [2.939, 0.046, 0.189, -0.001], atol=5e-4)
    options = {"data": reference_data / "islp/Auto.csv", "na_values": ["?"], "missing": "drop"}
    assert_allclose(lf.ols("horsepower", "mpg", **options).params, [39.9359, -0.1578], atol=5e-5)
