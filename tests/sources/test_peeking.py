"""Terms such as firm[year] need the names of a stream, which only its first table has."""

import pytest
from numpy.testing import assert_allclose

import linreg_fast as lf
from effects.test_slopes import E

PARTS = [E[:30], E[30:]]


@pytest.mark.parametrize(
    "fit",
    [
        lambda data: lf.ols("y ~ a | f[t]", data=data, cov_type="HC1"),
        lambda data: lf.ols("y ~ a | f^g", data=data, diagnostics=True),
        lambda data: lf.iv("y ~ 1 | f[t] | a ~ z", data=data, cluster="f"),
        lambda data: lf.ols_many("y ~ sw(a, b) | f[t]", data=data, cluster="f"),
        lambda data: lf.ols_by("y ~ a", data=data, by="v", cluster="f^g"),
    ],
)
def test_a_generator_that_is_refused_keeps_its_first_table(fit):
    tables = iter(PARTS)
    with pytest.raises(lf.DataError, match="only once"):
        fit(tables)
    assert len(list(tables)) == 2


def test_an_iterable_that_starts_again_can_still_be_read_twice():
    class Tables:
        def __iter__(self):
            yield from PARTS

    fit, expected = (lf.ols("y ~ a | f[t]", data=own, cluster="f") for own in (Tables(), E))
    assert_allclose(fit.bse, expected.bse)


def test_an_iterable_that_does_not_start_again_loses_no_rows():
    tables = iter(PARTS)

    class Tables:
        def __iter__(self):
            return tables

    assert lf.ols("y ~ a | f[t]", data=Tables()).nobs == 60


def test_the_limit_on_targets_counts_the_tests_of_the_instruments(monkeypatch):
    monkeypatch.setattr("linreg_fast._models.second_pass.MAX_BYTES", 8 * 9 * 3)
    assert lf.ols("y ~ a + z", data=E, cov_type="HC1").nobs == 60
    with pytest.raises(lf.DataError, match="targets for robust errors"):
        lf.iv("y ~ 1 | a ~ z", data=E, cov_type="HC1")
