"""Input that the libraries beneath us misread in silence."""

import bz2
import gzip
import lzma
import subprocess
import sys

import numpy as np
import pytest
from scipy import sparse

import linreg_fast as lf
from linreg_fast._sources.files.csv import blocks, compressed

CODECS = {"gz": gzip, "bz2": bz2, "xz": lzma}
FIRST, SECOND = b"x,y\n1,2\n2,5\n3,5\n", b"4,9\n5,9\n"


@pytest.fixture(params=[1, 7, 1 << 16])
def _any_read_size(request, monkeypatch):
    monkeypatch.setattr(compressed, "READ_BYTES", request.param)


def fitted(path, data):
    path.write_bytes(data)
    return lf.ols("y ~ x", data=path)


@pytest.mark.usefixtures("_any_read_size")
@pytest.mark.parametrize("suffix", CODECS)
def test_every_stream_of_a_compressed_file_is_read(suffix, tmp_path):
    first, second, empty = map(CODECS[suffix].compress, (FIRST, SECOND, b""))
    for between in [b"", empty, 3 * empty] + [bytes(4), bytes(512)] * (suffix != "gz"):
        data = first + between + second + between
        assert fitted(tmp_path / f"rows.csv.{suffix}", data).nobs == 5


@pytest.mark.usefixtures("_any_read_size")
@pytest.mark.parametrize("suffix", CODECS)
def test_a_damaged_later_stream_is_an_error_that_names_the_file(suffix, tmp_path):
    first, second = map(CODECS[suffix].compress, (FIRST, SECOND))
    flipped = [second[:k] + bytes([second[k] ^ 0xFF]) + second[k + 1 :] for k in (0, 14, 20)]
    for later in [*flipped, *(second[:k] for k in range(1, len(second)))]:
        with pytest.raises(lf.DataError, match=rf"rows\.csv\.{suffix} is damaged or cut short"):
            fitted(tmp_path / f"rows.csv.{suffix}", first + later)


def test_a_python_without_lzma_reads_other_files(tmp_path):
    (tmp_path / "rows.csv").write_bytes(FIRST)
    script = "import sys; sys.modules['lzma'] = None; import linreg_fast as lf\n"
    script += "assert lf.ols('y ~ x', data='rows.csv').nobs == 3"
    assert subprocess.run([sys.executable, "-c", script], cwd=tmp_path).returncode == 0


@pytest.mark.parametrize("cell", ["0x10", "0XFFFFFFFFFFFFFFFF", " 0x10", '"0x10"'])
@pytest.mark.parametrize("model", [("y ~ x",), ("x", "y"), ("x ~ y",)])
@pytest.mark.parametrize("n_before", [3, 20_000])
def test_hexadecimal_among_integers_is_an_error(cell, model, n_before, tmp_path, monkeypatch):
    monkeypatch.setattr(blocks, "BLOCK_BYTES", 1 << 14)
    rows = "".join(f"{k},{k % 7}\n" for k in range(n_before))
    (path := tmp_path / "rows.csv").write_text(f"x,y\n{rows}{cell},1\n")
    with pytest.raises(lf.DataError, match=f"'x' must hold numbers.*line {n_before + 2} .*'0[xX]"):
        lf.ols(*model, data=path)


def test_hexadecimal_is_no_number_in_a_folder_name_but_may_be_a_label(tmp_path):
    for name in "k=1", "k=0x10":
        (tmp_path / name).mkdir()
        (tmp_path / name / "0.csv").write_text("x,y,id\n1,2,0x10\n2,4,16\n3,6,16\n")
    with pytest.raises(lf.DataError, match="must hold real numbers"):
        lf.ols("k", "y", data=tmp_path)
    fit = lf.ols("y ~ x | id", data=tmp_path)
    assert (list(fit.effects), *fit.coef) == (["0x10", "16"], pytest.approx(2))


@pytest.mark.parametrize("kind", [sparse.csr_array, sparse.csr_matrix, sparse.csc_array])
def test_a_sparse_matrix_that_was_changed_in_place_is_read_as_it_is_now(kind):
    rng = np.random.default_rng(0)
    X, y = kind(rng.normal(size=(400, 40)) * (rng.random((400, 40)) < 0.1)), rng.normal(size=400)
    lf.ols(X, y)
    assert X.has_canonical_format
    X.indices //= 2
    assert lf.ridge(X, y).params == pytest.approx(lf.ridge(X.toarray(), y).params)


def test_a_sparse_matrix_whose_rows_were_moved_outside_it_is_refused():
    X = sparse.csr_array(np.eye(3))
    X.indptr[2] = 10**9
    with pytest.raises(lf.DataError, match="damaged"):
        lf.ols(X, np.ones(3))
