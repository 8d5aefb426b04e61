"""The few steps that SQL and Polars must each spell in their own way.

Every number is a float64, and so is a truth: 1, 0 or null. A column is read as "numbers", "text",
"integers", "times" or "durations" (both in microseconds), or as the "rest": what float64 rounds off
a 64-bit integer.
"""

import functools
import operator
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

from linreg_fast._core.errors import DataError, check_choice
from linreg_fast._core.libraries import require

Table = dict[tuple[Any, ...], Any]

SIGNS = {"add": "+", "subtract": "-", "multiply": "*", "divide": "/"}
CIRCULAR = "sin", "cos", "tan", "sinh", "cosh", "tanh", "arcsin", "arccos", "arctan", "arctan2"
POWERS = "power", "exp", "sqrt", "log", "log2", "log10"
OTHERS = "sign", "floor", "absolute", "mod", "equal", "less", "where", "coalesce", "trim"
STEPS = {*SIGNS, *CIRCULAR, *POWERS, *OTHERS}

# Without quotes, an engine may not take these for columns, nor a name that starts with current_.
KEYWORDS = """
add all alter analyse analyze and anti any array as asc asof asymmetric at authorization
autoincrement between binary both by case cast check collate collation column commit concurrently
constraint create cross default deferrable delete desc describe distinct do drop else end escape
except exists false fetch for foreign freeze from full glob group having ilike in index initially
inner insert intersect into is isnull join lambda lateral leading left like limit natural not
nothing notnull null offset on only or order outer overlaps pivot pivot_longer pivot_wider placing
positional primary qualify raise references returning right select semi session_user set show
similar some summarize symmetric table tablesample then to trailing transaction true union unique
unpack unpivot update user using values variadic verbose when where window with
"""

SQL = {
    "numbers": "CAST({0} AS DOUBLE)",
    "rest": "CASE WHEN ABS(CAST({0} AS DOUBLE)) BETWEEN 9e15 AND 9.2e18 "
    "THEN CAST({0} AS BIGINT) - CAST(CAST({0} AS DOUBLE) AS BIGINT) ELSE 0e0 END",
    "times duckdb": "CAST(EPOCH_US({0}) AS DOUBLE)",
    "times sqlite": "(ROUND((JULIANDAY({0}) - 2440587.5) * 864e5) * 1e3)",
    # Spark would read a date, or a time without a zone, in the zone of the session.
    "times spark": "CAST(UNIX_MICROS(CASE TYPEOF({0}) WHEN 'timestamp' THEN CAST({0} AS TIMESTAMP) "
    "ELSE CAST(CAST({0} AS TIMESTAMP_NTZ) || 'Z' AS TIMESTAMP) END) AS DOUBLE)",
    "durations duckdb": "CAST(EPOCH_US({0}) AS DOUBLE)",
    "durations spark": "CAST(CAST(CAST({0} AS INTERVAL SECOND) AS DEC(19, 6)) * 1000000 AS DOUBLE)",
    "equal": "CAST({0} = {1} AS DOUBLE)",
    "less": "CAST({0} < {1} AS DOUBLE)",
    "floor": "CAST(FLOOR({0}) AS DOUBLE)",
    "log": "LN({0})",
    "absolute": "ABS({0})",
    "where": "CASE {0} WHEN 1 THEN {1} WHEN 0 THEN {2} END",
}


class Element(NamedTuple):
    vector: str
    position: int
    width: int


Column = str | Element


class Sql:
    most_levels = 10_000  # a database tries them one by one

    def __init__(self, dialect: str) -> None:
        check_choice("dialect", dialect, ("duckdb", "sqlite", "spark"))
        self.dialect, self.misleads_spark = dialect, False

    def _name(self, name: Column) -> str:
        if isinstance(name, Element):  # DuckDB counts from 1, so each gets what the other refuses
            vector, k, spark = self._name(name.vector), name.position, self.dialect == "spark"
            if self.dialect == "sqlite":
                raise DataError(f"SQLite has no vectors, so it cannot read {name.vector!r}")
            return f"GET({vector}, {k})" if spark else f"LIST_EXTRACT({vector}, {k + 1})"
        if self.dialect == "spark" and "${" in name:
            raise DataError(f"Spark would put a variable into the name {name!r}; rename the column")
        if self.dialect != "duckdb":
            return "`" + name.replace("`", "``") + "`"
        plain = re.fullmatch(r"(?!current_)[a-z_]\w*", name, re.ASCII | re.IGNORECASE)
        if plain and name.lower() not in KEYWORDS.split():
            return name
        self.misleads_spark = True
        return '"' + name.replace('"', '""') + '"'

    def column(self, name: Column, kind: str) -> str:
        if (kind, self.dialect) == ("durations", "sqlite"):
            raise DataError(f"SQLite has no durations, so it cannot read {name!r}; fit on seconds")
        return SQL.get(f"{kind} {self.dialect}", SQL.get(kind, "{0}")).format(self._name(name))

    def constant(self, value: Any) -> str:
        if not isinstance(value, str):  # without an exponent, a float would be a decimal
            exponent = "e0" * (isinstance(value, float) and "e" not in repr(value))
            return "NULL" if value is None else f"{value!r}{exponent}"
        if self.dialect == "spark":
            return "'" + re.sub(r"['\\$]", lambda found: rf"\u{ord(found[0]):04x}", value) + "'"
        self.misleads_spark |= bool(re.search(r"['\\]|\$\{", value))
        return "'" + value.replace("'", "''") + "'"

    def step(self, name: str, *operands: str) -> str:
        if name in SQL:
            return SQL[name].format(*operands)
        if name in SIGNS:
            return "(" + f" {SIGNS[name]} ".join(operands) + ")"
        return f"{name.replace('arc', 'a').upper()}({', '.join(operands)})"

    def lookup(self, subjects: Sequence[str], table: Table, default: float | None) -> str:
        if not subjects:
            return self.constant(table[()])
        parts: dict[Any, Table] = {}
        for (first, *others), value in table.items():
            parts.setdefault(first, {})[tuple(others)] = value
        cases = " ".join(
            f"WHEN {self.constant(level)} THEN {self.lookup(subjects[1:], part, default)}"
            for level, part in parts.items()
        )
        return f"CASE {subjects[0]} {cases} ELSE {self.constant(default)} END"

    def given(self, columns: dict[Column, str], value: str) -> str:
        """The value, if the row has all these columns."""
        if len({str(name).lower() for name in columns}) < len(columns):
            raise DataError("SQL cannot tell apart columns whose names differ only in letter case")
        tests = [self._present(*column) for column in columns.items()] or ["TRUE"]
        while len(tests) > 1:  # in groups, since the depth of an expression is limited
            tests = [f"({' AND '.join(tests[k : k + 32])})" for k in range(0, len(tests), 32)]
        # Spark takes "x" for text and a backslash for an escape. This stops it before it does.
        stop = """(SELECT 0 AS "Spark needs to_sql(dialect='spark')") + """
        text = f"CASE WHEN {tests[0]} THEN {value} END"
        return f"({stop}{text})" if self.misleads_spark and self.dialect == "duckdb" else text

    def _present(self, name: Column, kind: str) -> str:
        """SQLite would take text for the number 0, and a quoted name that it lacks for text."""
        own = self.column(name, kind)
        if isinstance(name, Element):
            length = "SIZE" if self.dialect == "spark" else "LEN"
            return f"ABS({own}) < 1e308 AND {length}({self._name(name.vector)}) = {name.width}"
        if kind == "numbers":
            return f"ABS({own}) < 1e308 AND TYPEOF({self._name(name)}) <> 'text'"
        lacking = f" AND CAST({own} AS TEXT) <> {self.constant(name)}" * own.startswith('"')
        return f"{own} IS NOT NULL{lacking}"


class Polars:
    most_levels = 10**6

    def __init__(self) -> None:
        self.pl, self.zeros = require("polars", "polars"), 0.0

    def _read(self, name: Column) -> Any:
        if isinstance(name, Element):  # the cast takes lists and arrays alike, and copies nothing
            own = self._read(name.vector)
            array = self.pl.dtype_of(own).inner_dtype().wrap_in_array(width=name.width)
            element = own.cast(array).arr.get(name.position)
            return self.pl.when(own.is_not_null()).then(element)  # Polars 1 reads under a null
        is_pattern = name == "*" or (name.startswith("^") and name.endswith("$"))
        return self.pl.col(f"^{self.pl.escape_regex(name)}$" if is_pattern else name)

    def column(self, name: Column, kind: str) -> Any:
        pl, own = self.pl, self._read(name)
        self.zeros = own.is_null() * 0.0
        if kind == "rest":
            rounded = own.cast(pl.Float64).cast(pl.Int64, strict=False)
            own = (own.cast(pl.Int64, strict=False) - rounded).fill_null(0)
        elif kind in ("times", "durations"):
            own = own.dt.epoch("us") if kind == "times" else own.dt.total_microseconds()
        return own.cast({"text": pl.String, "integers": pl.Int128}.get(kind, pl.Float64))

    def constant(self, value: Any) -> Any:
        return self.pl.lit(value, self.pl.Float64 if isinstance(value, float) else None)

    def step(self, name: str, *operands: Any) -> Any:
        pl, a, b = self.pl, operands[0], operands[-1]
        match name:
            case "add" | "subtract" | "multiply":
                return functools.reduce(getattr(operator, name[:3]), operands)
            case "equal" | "less":
                return (a == b if name == "equal" else a < b).cast(pl.Float64)
            case "divide":  # Polars multiplies by the inverse of a constant: 49 / 49 < 1
                return a / (b + self.zeros)
            case "mod":  # Polars rounds the multiple of b, so take it away in two exact halves
                times, wide = self.step("divide", a, b).floor(), b * (2.0**27 + 1)
                high = wide - (wide - b)
                return a - times * high - times * (b - high)
            case "arctan2" | "power":
                return a.pow(b) if name == "power" else pl.arctan2(a, b)
            case "where":
                return pl.when(a == 1).then(operands[1]).when(a == 0).then(b)
            case "coalesce":
                return a.fill_null(b)
            case "trim":
                return a.str.strip_chars()
        return a.log(2) if name == "log2" else getattr(a, name.replace("absolute", "abs"))()

    def lookup(self, subjects: Sequence[Any], table: Table, default: float | None) -> Any:
        cell, cells = self.pl.lit(0, self.pl.Int128), [0] * len(table)
        for subject, labels in zip(subjects, zip(*table, strict=True), strict=True):
            codes = {label: k for k, label in enumerate(dict.fromkeys(labels))}
            cell = cell * len(codes) + subject.replace_strict(codes, default=None)
            cells = [k * len(codes) + codes[label] for k, label in zip(cells, labels, strict=True)]
        return cell.replace_strict(cells, list(table.values()), default=default)

    def given(self, columns: dict[Column, str], value: Any) -> Any:
        read = ((self.column(name, kind), kind) for name, kind in columns.items())
        tests = [own.is_finite() if kind == "numbers" else own.is_not_null() for own, kind in read]
        return self.pl.when(self.pl.all_horizontal(True, *tests)).then(value)
