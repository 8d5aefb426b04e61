"""The ``linreg-fast`` command: arguments in, one library call, text out."""

import argparse
import errno
import glob
import io
import json
import os
import re
import sys
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NoReturn

import linreg_fast as lf
from linreg_fast import _bench
from linreg_fast._core.errors import DataError, listing
from linreg_fast._core.libraries import require
from linreg_fast._formula.parsing import parse, split_effects
from linreg_fast._formula.parsing.tokens import cut_at
from linreg_fast._results.reports import MAX_TARGETS
from linreg_fast._sources.files.paths import is_formula, refuse_repeats
from linreg_fast._sources.request import CSV_OPTIONS
from linreg_fast._standard_errors import CLUSTERED, KINDS

PROGRAM = "linreg-fast"

# What a shell reports for a command that SIGINT or SIGPIPE ended.
INTERRUPTED, PIPE_CLOSED = 130, 141

# Options by the library's keyword: those of any pass over rows, and those that only a fit has.
ROW_OPTIONS = "where", "weights", "weights_type", "missing", "absorb", *CSV_OPTIONS
FIT_OPTIONS = "cov_type", "cluster", "maxlags", "time", "panel", "diagnostics"

# A keyword as an error message spells it: missing="drop", na_values=['?'] or weights=.
KEYWORD = re.compile(
    rf"""(?<!\S)({"|".join(ROW_OPTIONS + FIT_OPTIONS)})=(?:\[('.*?')\]|("[^"]*")|(?![^\s,;]))"""
)


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command, and return its exit status."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # a summary has characters that ASCII lacks
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: _complain("warning", message)
            args = _parse_arguments(sys.argv[1:] if argv is None else list(argv))
            args.run(args)
            sys.stdout.flush()
    except KeyboardInterrupt:
        return INTERRUPTED
    except Exception as error:
        if _is_closed_pipe(error):
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # for the flush at exit
            return PIPE_CLOSED
        _complain("error", _explained(error))
        return 1
    return 0


def fit(args: argparse.Namespace) -> None:
    """Fit a formula to Parquet, CSV or statistics files, and print the summary."""
    inputs = Inputs.of(args.inputs)
    options, second = _row_options(args, inputs), _given(args, FIT_OPTIONS)
    if inputs.statistics and second:
        raise DataError(f"{_flag(*second)} needs every row, and statistics files hold none")
    figure = _figure_for(args.plot) if args.plot else None
    if inputs.statistics:
        result = _statistics(inputs, options).ols()
    else:
        has_instruments = "~" in (cut_at(inputs.formula or "", "|")[1] or "")
        result = (lf.iv if has_instruments else lf.ols)(
            inputs.formula, data=inputs.tables, **options, **second
        )
    report = json.dumps(result.to_dict(), indent=2) if args.json else result.summary()
    print(report, flush=True)
    if figure:
        _draw(figure, result, inputs, options)
        figure.savefig(args.plot, dpi=150)


def accumulate(args: argparse.Namespace) -> None:
    """Reduce Parquet, CSV or statistics files to one statistics file."""
    inputs, output = Inputs.of(args.inputs), Path(args.output)
    if output.exists() and not _holds_statistics(output):
        raise DataError(f"will not overwrite {args.output!r}, which is not a statistics file")
    if output.exists() and any(map(output.samefile, inputs.statistics)):
        raise DataError(f"will not overwrite {args.output!r}, which is one of the inputs")
    _check_folder(args.output)
    _statistics(inputs, _row_options(args, inputs)).save(output)


def bench(args: argparse.Namespace) -> None:
    """Time a fit of random data beside lstsq and any installed peer."""
    run = _bench.compare(args.rows, args.cols, args.rounds)
    print(json.dumps(run, indent=2) if args.json else _bench.as_markdown(run))


@dataclass(frozen=True)
class Inputs:
    """The positional arguments, told apart."""

    tables: list[str]
    statistics: list[str]
    formula: str | None

    @classmethod
    def of(cls, words: list[str]) -> "Inputs":
        last = words[-1]
        has_formula = is_formula(last)
        tables, statistics = [], []
        for path in map(os.path.expanduser, words[:-1] if has_formula else words):
            matches = [path] if os.path.exists(path) else sorted(glob.glob(path, recursive=True))
            if path.endswith(".npz") or (matches and all(map(_holds_statistics, matches))):
                statistics += matches or [path]
            else:
                tables.append(path)
        if not tables and not statistics:
            raise DataError("give the data's paths before the formula")
        if not has_formula and not statistics:
            raise DataError(
                f"the last argument must be a formula such as 'y ~ a + b', not {last!r}"
            )
        return cls(tables, statistics, last if has_formula else None)


def _holds_statistics(path: str | Path) -> bool:
    """Whether this is a zip archive that begins with our header. Loading checks the rest."""
    if not os.path.isfile(path):
        return False
    with open(path, "rb") as file:
        start = file.read(512)
    return start.startswith(b"PK") and b'{"format": "linreg_fast statistics"' in start


def _statistics(inputs: Inputs, options: dict[str, Any]) -> lf.SufficientStats:
    refuse_repeats(inputs.statistics)
    total = lf.SufficientStats()
    for path in inputs.statistics:
        stats = lf.SufficientStats.load(path)
        try:
            if inputs.formula:
                _check_formula(stats, inputs.formula, options.get("absorb"))
            total += stats
        except DataError as error:
            raise DataError(f"{path!r}: {error}") from None
    if inputs.tables:
        total.update(None if total.targets else inputs.formula, data=inputs.tables, **options)
    return total


def _check_formula(stats: lf.SufficientStats, text: str, absorb: list[str] | None) -> None:
    text, effects = split_effects(text)
    effects = effects or absorb or []
    if stats.targets and sorted(effects) != sorted(stats.absorbed):
        own, theirs = (listing(names) or "none" for names in (stats.absorbed, effects))
        raise DataError(f"its absorbed effects are {own}, but the command's are {theirs}")
    if text == stats.formula or not stats.targets:
        return
    given, schema = parse(text, None), stats._stored.schema
    if schema.layout:
        schema.layout.formula.check_same_model(given)
        return
    targets, terms = {target.name for target in given.targets}, set(map(":".join, given.terms))
    if (targets, terms, given.intercept) != (set(schema.targets), set(schema.features), True):
        own = f"{' + '.join(schema.targets)} ~ {' + '.join(schema.features) or 1}"
        raise DataError(f"expected the formula {own!r}, but got {text!r}")


def _given(args: argparse.Namespace, names: Sequence[str]) -> dict[str, Any]:
    return {name: value for name in names if (value := getattr(args, name)) is not None}


def _row_options(args: argparse.Namespace, inputs: Inputs) -> dict[str, Any]:
    options = _given(args, ROW_OPTIONS)
    if options and not inputs.tables:
        raise DataError(f"{_flag(*options)} applies to rows, and statistics files hold none")
    return {**options, "n_threads": args.threads, "progress": args.progress}


def _flag(keyword: str, *_: str) -> str:
    return "--" + keyword.replace("_", "-")


def _check_folder(path: str) -> None:
    """Fail before a long pass, not after it."""
    if not Path(path).parent.is_dir():
        raise DataError(f"cannot write {path!r}: its folder does not exist")


def _figure_for(path: str) -> Any:
    figure = require("matplotlib.figure", "plot").Figure(layout="constrained")
    formats = sorted(figure.canvas.get_supported_filetypes())
    if Path(path).suffix[1:].lower() not in formats:
        raise DataError(f"--plot takes a file that ends in one of .{', .'.join(formats)}")
    _check_folder(path)
    return figure


def _draw(figure: Any, result: lf.OLSFit, inputs: Inputs, options: dict[str, Any]) -> None:
    """A row of plots per target: its fit and residuals if possible, else its coefficients."""
    from linreg_fast import plot

    by_row = not inputs.statistics
    n_columns, n_rows = 2 if by_row else 1, min(len(result.targets), MAX_TARGETS)
    figure.set_size_inches(6.4 * n_columns, 4.8 * n_rows)
    for target, axes in enumerate(figure.subplots(n_rows, n_columns, squeeze=False)):
        if by_row:
            plot.fit(result, ax=axes[0], target=target, data=inputs.tables, **options)
            plot.residuals(result, ax=axes[1], target=target, data=inputs.tables, **options)
        else:
            plot.coefficients(result, ax=axes[0], target=target)


def _is_closed_pipe(error: Exception) -> bool:
    """Windows reports one as an invalid argument, with no file's name."""
    if os.name == "nt" and isinstance(error, OSError) and error.errno == errno.EINVAL:
        return not error.filename
    return isinstance(error, BrokenPipeError)


def _explained(error: Exception) -> str:
    """The library's message, with its keywords spelled as options."""
    if isinstance(error, OSError) and error.filename:
        return f"{error.strerror}: {error.filename!r}"
    if not isinstance(error, ValueError | TypeError | OSError | ImportError):
        return f"{type(error).__name__}: {error}"
    message = str(error).replace("keep_default_na=False", "--no-keep-default-na")
    return KEYWORD.sub(lambda m: f"{_flag(m[1])} {m[2] or m[3] or ''}".strip(), message)


def _complain(kind: str, message: object) -> None:
    print(f"{PROGRAM}: {kind}: {' '.join(str(message).splitlines())}", file=sys.stderr)


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        _complain("error", f"{message} (see {self.prog} --help)")
        self.exit(2)


def _parse_arguments(argv: list[str]) -> argparse.Namespace:
    parser = _Parser(prog=PROGRAM, description="Fast, accurate linear regression on files.")
    parser.add_argument("--version", action="version", version=f"{PROGRAM} {lf.__version__}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    _add_fit(_command(commands, fit, "PATH... [FORMULA] [options]"))
    _add_accumulate(_command(commands, accumulate, "PATH... [FORMULA] -o FILE [options]"))
    _add_bench(_command(commands, bench, "[options]"))
    if argv and argv[0] in commands.choices:  # argparse cannot intermix through subcommands
        return commands.choices[argv[0]].parse_intermixed_args(argv[1:])
    return parser.parse_args(argv)


def _command(commands: Any, run: Callable[..., None], usage: str) -> argparse.ArgumentParser:
    about = {"help": run.__doc__, "description": run.__doc__, "usage": f"%(prog)s {usage}"}
    parser = commands.add_parser(run.__name__, **about)
    parser.set_defaults(run=run)
    return parser


def _add_fit(parser: argparse.ArgumentParser) -> None:
    _add_inputs(parser)
    add = parser.add_argument_group("inference").add_argument
    add(
        "--cov-type",
        choices=[k for k in (*KINDS, *CLUSTERED) if k not in ("nonrobust", "cluster")],
        help="robust standard errors",
    )
    add("--maxlags", metavar="N", type=int, help="of HAC (Newey-West) or DK (Driscoll-Kraay)")
    add("--time", metavar="COLUMN", help="the periods of HAC or DK")
    add("--panel", metavar="COLUMN", help="the units within which HAC takes its lags")
    add("--cluster", metavar="COLUMN", action="append", help="clustered errors; twice for two-way")
    add("--diagnostics", action="store_true", default=None, help="test the residuals")
    add = parser.add_argument_group("output").add_argument
    add("--json", action="store_true", help="print the results as JSON")
    add("--plot", metavar="FILE", help="also draw the fit, as .png, .svg or .pdf")


def _add_accumulate(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("-o", "--output", metavar="FILE", required=True, help="the file to write")
    _add_inputs(parser)


def _add_bench(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--rows", metavar="N", type=int, default=10**6, help="default: 1000000")
    parser.add_argument("--cols", metavar="P", type=int, default=10, help="default: 10")
    parser.add_argument("--rounds", metavar="R", type=int, default=3, help="default: 3")
    parser.add_argument("--json", action="store_true", help="print the results as JSON")


def _add_inputs(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "inputs",
        nargs="+",
        metavar="PATH",
        help="files, folders or globs, and last a formula such as 'y ~ x + C(shop)'; "
        "statistics files know their formula",
    )
    add = parser.add_argument_group("reading rows").add_argument
    add("--where", metavar="CONDITION", help="only the rows that pass, as in '(x > 0) & (x < 9)'")
    add("--weights", metavar="COLUMN", help="the column of weights")
    add("--weights-type", choices=["analytic", "frequency"], help="default: analytic")
    add(
        "--absorb", metavar="COLUMN", action="append", help="fixed effects, as after | in a formula"
    )
    add("--missing", choices=["raise", "drop"], help="for rows that lack a value; default: raise")
    add("--na-values", metavar="TEXT", action="append", help="also missing in a CSV; repeatable")
    add(
        "--keep-default-na",
        action=argparse.BooleanOptionalAction,
        help="whether NA, null and the like are missing in a CSV's text columns; default: yes",
    )
    add("--encoding", help="of CSV files; default: UTF-8")
    add("--decimal", metavar="MARK", choices=[".", ","], help="the decimal mark of CSV files")
    add("--date-order", choices=["dmy", "mdy"], help="of dates such as 01/02/2024 in CSV files")
    add("--threads", metavar="N", type=int, help="default: all that this process may use")
    add("--progress", action=argparse.BooleanOptionalAction, help="default: in a terminal")
