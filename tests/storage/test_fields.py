"""The keys of a file are those that storage lists, whatever the classes call their fields."""

import dataclasses
import pickle
import typing

import pytest

import linreg_fast as lf
from linreg_fast._storage import payloads
from linreg_fast._storage.fields import FIELDS, stored
from linreg_fast._storage.saved import CLASSES
from linreg_fast._sums.effect_sums import EffectSums, LevelTotals, SlopeTotals
from linreg_fast._sums.margins import Margins
from linreg_fast._sums.moments import Moments
from linreg_fast._sums.schema import Schema
from linreg_fast.sklearn._base import PRIVATE
from storage.released import FIRST


def dataclasses_in(hints):
    for hint in hints:
        if isinstance(hint, type) and dataclasses.is_dataclass(hint):
            yield hint
            yield from dataclasses_in(field.type for field in dataclasses.fields(hint))
        yield from dataclasses_in(typing.get_args(hint))


SAVED = list(dict.fromkeys(dataclasses_in([*CLASSES.values(), *PRIVATE.values(), EffectSums])))

# The fields that are left out of the list on purpose. These have writers of their own.
UNLISTED = {
    Schema: ["among"],  # which a result of several fits knows anyway
    Moments: ["schema", "sums", "roundoff", "missing"],
    Margins: ["schema", "sums", "roundoff", "missing"],
    LevelTotals: ["labels", "room", "name", "n_columns", "known_means", "known_spread", "slopes"],
    SlopeTotals: ["origins", "room"],
}


@pytest.mark.parametrize("cls", SAVED, ids=lambda cls: cls.__name__)
def test_every_field_is_listed_or_left_out_on_purpose(cls):
    decided = [*stored(cls).values(), *UNLISTED.get(cls, ())]
    assert sorted(decided) == sorted(field.name for field in dataclasses.fields(cls))


def test_each_listed_name_is_that_of_one_saved_class():
    names = [base.__name__ for base in {base for cls in SAVED for base in cls.__mro__}]
    assert {name: names.count(name) for name in FIELDS} == dict.fromkeys(FIELDS, 1)


def test_a_renamed_class_with_a_renamed_and_moved_field_keeps_its_payload(monkeypatch):
    test = lf.ols("y ~ a", data=FIRST).wald_test("a = 0")
    fields = [("p", float), ("statistic", float), ("df_num", int), ("df_denom", int)]
    renamed = dataclasses.make_dataclass("Wald", fields)
    monkeypatch.setitem(FIELDS, "Wald", FIELDS["FTest"].replace("pvalue", "pvalue=p"))
    value = renamed(test.pvalue, test.statistic, test.df_num, test.df_denom)
    assert list(payloads.write(value).items()) == list(payloads.write(test).items())
    assert payloads.read(payloads.write(test), renamed, {}) == value


def test_a_subclass_is_saved_as_its_base():
    fit = lf.ols("y ~ a", data=FIRST)
    fields = {field.name: getattr(fit, field.name) for field in dataclasses.fields(fit)}
    assert pickle.dumps(type("Mine", (lf.OLSFit,), {})(**fields)) == pickle.dumps(fit)
