"""Every public name's docstring has an example, and the example gives the output that it shows."""

import doctest
import importlib
import inspect

import matplotlib
import matplotlib.pyplot as plt
import numpy as np
import pytest

import linreg_fast as lf

MODULES = "linreg_fast", "linreg_fast.plot", "linreg_fast.sklearn", "linreg_fast.tables"
CALLED_BY_MAKETABLES = {"to_list"}


def is_ours(thing):
    return thing.__module__.startswith("linreg_fast")


def methods(cls):
    """Ours, less those whose name and meaning come from another library's base class."""
    theirs = {name for base in cls.__mro__ if not is_ours(base) for name in vars(base)}
    for name in sorted({*dir(cls)} - theirs - CALLED_BY_MAKETABLES):
        method = getattr(cls, name, None)
        if (
            not name.startswith("_")
            and inspect.isroutine(method)
            and callable(method)
            and is_ours(method)
        ):
            yield method


def docstrings():
    """A method may inherit its docstring, but a class needs its own."""
    for module in map(importlib.import_module, MODULES):
        for name in module.__all__:
            if callable(public := getattr(module, name)):
                yield f"{module.__name__}.{name}", public.__doc__
            if inspect.isclass(public):
                yield from ((own.__qualname__, inspect.getdoc(own)) for own in methods(public))


DOCSTRINGS = dict(docstrings())


@pytest.mark.parametrize("name", DOCSTRINGS)
def test_a_public_name_has_an_example_that_runs(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    matplotlib.use("Agg")
    assumed = {"lf": lf, "np": np}
    test = doctest.DocTestParser().get_doctest(DOCSTRINGS[name] or "", assumed, name, None, None)
    assert any(example.want for example in test.examples), "it needs an example with an output"
    report = []
    runner = doctest.DocTestRunner(verbose=False, optionflags=doctest.ELLIPSIS)
    failed = runner.run(test, out=report.append).failed
    plt.close("all")
    assert not failed, "".join(report)
