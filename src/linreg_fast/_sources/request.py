"""The data arguments that every entry point takes."""

import dataclasses
import re
from collections.abc import Container, Mapping, Sequence
from dataclasses import field
from typing import Any, TypedDict

import numpy as np

from linreg_fast._core.cpus import thread_count
from linreg_fast._core.errors import DataError, check_choice, check_positive, listing
from linreg_fast._core.frozen import frozen
from linreg_fast._core.libraries import is_spark
from linreg_fast._core.types import Missing, WeightsType
from linreg_fast._formula.formula import Factor, Formula
from linreg_fast._native.labels.slopes import MAX_SLOPES
from linreg_fast._sources.frames.series import frame_series, is_frame, is_series
from linreg_fast._sums.schema import Schema

CSV_OPTIONS = "na_values", "keep_default_na", "encoding", "decimal", "date_order"

# These take several terms, each a column of labels or the combinations of a few.
WITH_TERMS = "absorb", "cluster"


class Reading(TypedDict, total=False):
    """The keywords of everything that reads rows."""

    data: Any
    where: str | None
    missing: Missing | None
    n_threads: int | None
    progress: bool | None
    na_values: Any
    keep_default_na: bool | None
    encoding: str | None
    decimal: str | None
    date_order: str | None


class Options(Reading, total=False):
    """The keywords of everything that sums rows."""

    weights: Any
    weights_type: WeightsType | None


@frozen
class Request:
    """What the caller passed, with the options checked and the data not yet looked at."""

    X: Any = None
    y: Any = None
    data: Any = None
    where: str | None = None
    weights: Any = None
    weights_type: WeightsType | None = None
    missing: Missing | None = None
    n_threads: int | None = None
    progress: bool | None = None
    csv: Mapping[str, Any] = field(default_factory=dict)  # those of CSV_OPTIONS that were given
    known: Schema | None = None  # of the fit or statistics that the rows are for
    needs_y: bool = True
    intercept: bool | None = None  # overrules a formula, whose categories are coded to suit it
    fixed_columns: bool = False  # every batch must have the model's final columns, and only those
    any_width: bool = False  # the features' products with each other will not be formed
    every_level: bool = False  # those columns include the reference levels', as a penalty needs
    reads_twice: bool = False  # a stream is then refused, and must keep its first table
    in_windows: bool = False  # a row may not be made from later ones
    by_row_number: bool = False  # a row's number decides something, such as its fold
    extra_columns: bool = False  # a frame given as X may have columns that `known` lacks
    keys: Mapping[str, Any] = field(default_factory=dict)  # the labels that were given, by argument
    beside: Mapping[str, Any] = field(default_factory=dict)  # features after X, by argument name
    takes_unseen: bool = False  # a level that `known` lacks is no error
    available: Sequence[str] = ()  # the data's columns, if a term may be one or combine several
    reserved: Sequence[str] = ()  # columns that a formula's dot passes over, besides the usual ones
    only: tuple[str, ...] = ()  # the targets to read, if not all
    formula: Formula | None = None  # X, if it has been read already
    settled_targets: tuple[Factor, ...] = ()  # those of a formula, if their constants are known
    held: list[Any] = field(default_factory=list)  # shared by a call's passes; see files/holding.py

    @classmethod
    def of(
        cls, X: Any, y: Any, options: Mapping[str, Any], *, weighted: bool = True, **more: Any
    ) -> "Request":
        if keys := more.get("keys"):
            more["keys"] = {role: labels for role, labels in keys.items() if labels is not None}
        if not options:
            return cls(X, y, **{"extra_columns": not weighted, **more})
        for name in options.keys() - (Options if weighted else Reading).__annotations__:
            raise TypeError(f"unexpected keyword argument {name!r}")
        given = {"extra_columns": not weighted, **options, **more}
        csv = {name: value for name in CSV_OPTIONS if (value := given.pop(name, None)) is not None}
        return cls(X, y, csv=csv, **given)

    def with_effects(
        self, absorb: Any, known: Sequence[str] = (), named: bool = False
    ) -> "Request":
        """With these effects, or those that a formula has after a bar.

        They are put in the order of the ``known`` ones, which are the default if they are ``named``
        for columns of the data.
        """
        X = self.X
        if self.has_formula and "|" in X:
            from linreg_fast._formula.parsing import split_effects  # slow to import

            X, terms = split_effects(X)
            if terms and absorb is not None:
                raise ValueError("give the effects either after | or as absorb=, not both")
            absorb = terms or absorb
        if absorb is None and not named:
            return self
        absorb = list(known) if absorb is None else _in_known_order(absorb, known)
        return dataclasses.replace(self, X=X, keys={**self.keys, "absorb": absorb}, intercept=True)

    @property
    def numbers(self) -> dict[str, Any]:
        """The arguments to read as numbers, by name and with X first."""
        numbers = {"X": self.X, **self.beside}
        if self.needs_y:
            numbers["y"] = self.y
        if self.weights is not None:
            numbers["weights"] = self.weights
        return numbers

    def terms(self, argument: str) -> list[Any]:
        """The effects of "absorb", or the ways of "cluster", each as it was given."""
        if (value := self.keys.get(argument)) is None:
            return []
        if self.data is None:
            return _label_columns(value)
        if not (names := names_in(value, argument)):
            raise ValueError(f"{argument} names no columns")
        return list(dict.fromkeys(names) if argument == "absorb" else names)

    def key_columns(self) -> dict[str, list[Any]]:
        """The columns of labels, or their names, by role: "by", "absorb", "absorb 2" and so on.

        The variables in ``firm[year]`` are "slopes of absorb", and are to be read as numbers.
        """
        found, by_name = {}, self.data is not None
        for role, value in self.keys.items():
            if role in WITH_TERMS:
                for k, term in enumerate(self.terms(role), 1):
                    own, sloped = f"{role} {k}" if k > 1 else role, by_name and role == "absorb"
                    labels, slopes = split_slopes(term, self.available) if sloped else (term, [])
                    found[own] = (
                        columns_of_term(labels, self.available) if by_name else _label_columns(term)
                    )
                    found |= {f"slopes of {own}": slopes} if slopes else {}
            else:
                found[role] = list(names_in(value, role)) if by_name else _label_columns(value)
        effects = [tuple(found[role]) for role in found if role.startswith("absorb")]
        if any(role.startswith("slopes") for role in found) and len(set(effects)) < len(effects):
            raise DataError("an effect is listed more than once; give all its slopes as in f[a, b]")
        return found

    @property
    def common_columns(self) -> list[str]:
        """The names of the labels and the weights, which are no part of a formula."""
        labels = [name for names in self.key_columns().values() for name in names]
        return labels if self.weights is None else [*labels, self.weights]

    @property
    def has_compound_terms(self) -> bool:
        """Whether a term such as "a^b" could be one column or several; the data's names decide."""
        terms = (term for argument in WITH_TERMS for term in self.terms(argument))
        return any("[" in term or columns_of_term(term) != [term] for term in terms)

    def __post_init__(self) -> None:
        if self.weights_type is not None:
            check_choice("weights_type", self.weights_type, ("analytic", "frequency"))
        if self.missing is not None:
            check_choice("missing", self.missing, ("raise", "drop"))
        if self.progress is not None:
            check_choice("progress", self.progress, (None, True, False))
        if self.n_threads is not None:
            check_positive("n_threads", self.n_threads)

    @property
    def threads(self) -> int:
        return thread_count(self.n_threads)

    @property
    def has_formula(self) -> bool:
        return isinstance(self.X, str) and "~" in self.X

    @property
    def drops_missing(self) -> bool:
        return (self.missing or (self.known and self.known.missing)) == "drop"

    def refuse_csv_options(self) -> None:
        """If ``na_values=[-999]`` were silently ignored, those values would stay in the fit."""
        for name in self.csv:
            raise ValueError(f"{name}= applies only to CSV files")

    def schema(self, features: tuple[str, ...], targets: tuple[str, ...], **more: Any) -> Schema:
        """The schema of the given columns. Options left out are those of ``known``."""
        known = self.known or Schema((), ())
        weights_type = self.weights_type or known.weights_type or "analytic"
        schema = Schema(
            features,
            targets,
            weights=self.weights if isinstance(self.weights, str) else None,
            weights_type=None if self.weights is None else weights_type,
            missing=self.missing or known.missing,
            **more,
        )
        if self.known:
            self.known.check_matches(schema)
        return schema


def columns_of_term(term: str, available: Container[str] = ()) -> list[str]:
    """The columns in "a", "C(a)", "a^b" or "a:b". A column of that very name goes first."""
    if term in available:
        return [term]
    for sign in "^:":
        if sign in term:
            return [
                n for part in term.split(sign) for n in columns_of_term(part.strip(), available)
            ]
    return [term[2:-1].strip() if term.startswith("C(") and term.endswith(")") else term]


def split_slopes(term: str, available: Container[str] = ()) -> tuple[str, list[str]]:
    """The labels and the variables in "firm[a, b]". A column of that very name goes first."""
    found = re.fullmatch(r"(.+?)\[(.+)\]", term)
    if not found or all(name in available for name in columns_of_term(term, available)):
        return term, []
    labels, names = found[1].strip(), list(dict.fromkeys(map(str.strip, found[2].split(","))))
    if found[2].startswith("["):
        raise DataError(
            f"{term} would give the levels slopes without intercepts, which cannot be absorbed; "
            f"write {labels}{found[2]} for both, or with few levels make C(...):x a feature"
        )
    if len(names) > MAX_SLOPES:
        raise DataError(f"{labels} has {len(names)} slopes, and the limit is {MAX_SLOPES}")
    return labels, names


def _in_known_order(effects: Any, known: Sequence[str]) -> Any:
    if len(known) < 2:
        return effects
    by_name = isinstance(effects, list | tuple) and all(isinstance(e, str) for e in effects)
    given = effects if by_name else _label_columns(effects)
    names = [effect if by_name else getattr(effect, "name", None) for effect in given]
    if len(names) == len(known) and set(names) == set(known):
        return [given[names.index(name)] for name in known]
    if any(name in known and name != own for name, own in zip(names, known, strict=False)):
        raise DataError(f"expected the effects {listing(known)}, but got {listing(names)}")
    return effects


def _label_columns(value: Any) -> list[Any]:
    if is_frame(value):
        return [frame_series(value, j) for j in range(value.shape[1])]
    first: Any = value[0] if isinstance(value, tuple | list) and value else None
    if is_spark(value) or is_spark(first):  # opening the source will refuse it
        return [value]
    if getattr(value, "ndim", 1) == 2:
        return [value[name] for name in value.columns] if hasattr(value, "columns") else [*value.T]
    several = is_series(first) or isinstance(first, tuple | list) or np.ndim(first) == 1
    return list(value) if several else [value]


def names_in(value: Any, argument: str) -> tuple[str, ...]:
    """The column names that an argument holds."""
    names = [value] if isinstance(value, str) or not np.iterable(value) else value
    if not all(isinstance(name, str) for name in names):
        raise TypeError(f"with data=, {argument} must be given by column name")
    return tuple(map(str, names))
