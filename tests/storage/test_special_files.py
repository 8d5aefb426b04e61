"""``save`` renames a new file into place, which must not happen to a pipe or a device."""

import os
import stat

import pytest

import linreg_fast as lf
from catalogue import X, y

pytestmark = pytest.mark.skipif(os.name != "posix", reason="Windows has no such files in a folder")


@pytest.mark.parametrize("kind", ["S_IFIFO", "S_IFSOCK", "S_IFCHR"])
@pytest.mark.parametrize("name", ["special", "link"])
def test_only_a_file_is_replaced(tmp_path, kind, name):
    special, mode = tmp_path / "special", getattr(stat, kind)
    try:
        os.mknod(special, mode | 0o600)  # device number 0 is no device
    except PermissionError:
        pytest.skip("this user cannot make one")
    (tmp_path / "link").symlink_to(special)
    for result in lf.ols(X, y), lf.accumulate(X, y):
        with pytest.raises(OSError, match=f"pipe, socket or device.*{name}"):
            result.save(tmp_path / name)
    assert stat.S_IFMT(special.stat().st_mode) == mode
    assert sorted(os.listdir(tmp_path)) == ["link", "special"]


def test_an_open_pipe_is_refused_too():
    reading, writing = os.pipe()
    with open(reading), open(writing, "w"), pytest.raises(OSError, match="pipe, socket or device"):
        lf.ols(X, y).save(f"/dev/fd/{writing}")
