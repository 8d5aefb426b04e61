import io
import sys
import threading
import types

import pytest

import linreg_fast as lf
from catalogue import X, a, y
from linreg_fast._sources import progress
from tuning import tune


class Terminal(io.StringIO):
    def isatty(self):
        return True


@pytest.fixture
def shown(monkeypatch):
    """What a fit in several batches writes to a stream, if work counts as long after ``delay``."""

    def run(stream, delay, **options):
        tune(monkeypatch, BATCH_VALUES=60)
        monkeypatch.setattr(progress, "DELAY", delay)
        monkeypatch.setattr(sys, "stderr", stream)
        lf.ols(X, y, **options)
        return stream.getvalue()

    return run


def test_by_default_only_long_work_in_a_terminal_has_a_bar(shown):
    assert "20/60" in shown(Terminal(), 0)
    assert not shown(Terminal(), 60)
    assert not shown(io.StringIO(), 0)


def test_a_notebook_counts_as_a_terminal(shown, monkeypatch):
    shell = types.SimpleNamespace(kernel=object())
    monkeypatch.setitem(sys.modules, "IPython", types.SimpleNamespace(get_ipython=lambda: shell))
    assert "20/60" in shown(io.StringIO(), 0)


def test_the_bar_can_be_forced_on_and_off(shown):
    before = threading.enumerate()
    assert "60/60" in shown(io.StringIO(), 60, progress=True)
    assert threading.enumerate() == before
    assert not shown(Terminal(), 0, progress=False)
    with pytest.raises(ValueError, match="progress must be"):
        lf.ols(X, y, progress="yes")


def test_every_source_counts_its_rows(capsys):
    table = {"a": a, "y": y}
    fit = lf.ols("a", "y", data=table)
    for call, text in (
        (lambda: lf.ols("a", "y", data=table, progress=True), "60/60"),
        (lambda: fit.predict(table, progress=True), "60/60"),
        (lambda: lf.ols("a", "y", data=iter([table] * 3), progress=True), "180 rows"),
        (lambda: lf.ols([(X, y)] * 3, progress=True), "180 rows"),
    ):
        call()
        assert text in capsys.readouterr().err
