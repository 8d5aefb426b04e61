"""From the Python expression in a formula to a tree of allowed operations."""

import ast
import dataclasses
import inspect
import math
from collections.abc import Callable
from typing import Any

from linreg_fast._core.errors import DataError
from linreg_fast._formula.formula import MISSING, Factor, Tree
from linreg_fast._formula.levels import Levels
from linreg_fast._formula.operations import ROW_WISE, SEVERAL_COLUMNS, subtrees, suffixes
from linreg_fast._formula.parsing.tokens import MAX_DEPTH, too_deep

MAX_DEGREE = 32

# These take constants from the rows, and are replaced by plain operations before any fit.
STATEFUL = ("scale", "poly", "bs")

_OPERATORS: dict[type, str] = {
    ast.Add: "add",
    ast.Sub: "subtract",
    ast.Mult: "multiply",
    ast.Div: "divide",
    ast.Pow: "power",
    ast.FloorDiv: "floor_divide",
    ast.Mod: "mod",
    ast.UAdd: "positive",
    ast.USub: "negative",
    ast.Eq: "equal",
    ast.NotEq: "not_equal",
    ast.Lt: "less",
    ast.LtE: "less_equal",
    ast.Gt: "greater",
    ast.GtE: "greater_equal",
    ast.BitAnd: "logical_and",
    ast.BitOr: "logical_or",
    ast.Invert: "logical_not",
}
_MIRRORED = {
    "less": "greater",
    "greater": "less",
    "less_equal": "greater_equal",
    "greater_equal": "less_equal",
}
_SYNONYMS = {"abs": "absolute", "round": "rint", "pow": "power", "remainder": "mod"}


class _RefusedError(Exception):
    pass


def read_factors(name: str, code: str, *, condition: bool = False) -> list[Factor]:
    """The factor that ``code`` describes, or the two of ``i(g, x)``. Nothing in the code is run."""
    try:
        node = _python_expression(code)
        if isinstance(node, ast.Call) and _called(node) == "C":
            return [_call(_category, node, name)]
        if isinstance(node, ast.Call) and _called(node) == "i":
            return _call(_indicators, node, name)
        if isinstance(node, ast.Call) and _called(node) == "sunab":
            return [_call(_cohorts, node, name)]
        tree = _tree(node, outermost=True)
        if not condition and any(own[0] == "isna" for own in subtrees(tree)):
            raise _RefusedError("a row with a missing value is no observation; use where=")
    except SyntaxError as error:
        raise DataError(f"cannot read {name} in the formula: {error.msg}") from None
    except _RefusedError as error:
        raise DataError(f"cannot use {name} in a formula: {error}") from None
    return [Factor(name, tree, suffixes(tree))]


def _python_expression(code: str) -> ast.expr:
    try:
        node = ast.parse(code.strip(), mode="eval").body
    except (MemoryError, RecursionError):  # how Python's parser reports its own limits
        raise too_deep() from None
    level: list[ast.AST] = [node]
    for _ in range(MAX_DEPTH + 2):  # two more, for a name and for its ast.Load context
        if not (level := [child for own in level for child in ast.iter_child_nodes(own)]):
            return node
    raise too_deep()


def is_stateful(tree: Tree) -> bool:
    return any(node[0] in STATEFUL for node in subtrees(tree))


def _tree(node: ast.expr, *, outermost: bool = False) -> Tree:
    match node:
        case ast.Name(name):
            return "column", name
        case ast.Constant() | ast.UnaryOp(ast.USub(), ast.Constant(int() | float())):
            return "constant", _scalar(node)
        case ast.Attribute(ast.Name("np" | "numpy"), "pi" | "e" as name):
            return "constant", getattr(math, name)
        case ast.Attribute(ast.Name("np" | "numpy"), "nan"):
            raise _RefusedError("np.nan can only be a choice, as in np.where(x > 0, x, np.nan)")
        case ast.UnaryOp(op, operand) if type(op) in _OPERATORS:
            return _OPERATORS[type(op)], _tree(operand)
        case ast.BinOp(left, op, right) if type(op) in _OPERATORS:
            return _OPERATORS[type(op)], _tree(left), _tree(right)
        case ast.Compare(ast.Constant() as left, [op], [right]) if type(op) in _OPERATORS:
            name = _OPERATORS[type(op)]  # a constant takes the type of the column on its left
            return _MIRRORED.get(name, name), _tree(right), _tree(left)
        case ast.Compare(left, [op], [right]) if type(op) in _OPERATORS:
            return _OPERATORS[type(op)], _tree(left), _tree(right)
        case ast.BinOp(op=ast.BitXor()):
            raise _RefusedError("inside a function, a power is written **")
        case ast.BoolOp() | ast.Compare():
            raise _RefusedError("join comparisons with & and |, as in (a > 0) & (a < 9)")
        case ast.Call():
            tree = _function(node)
            if not outermost and tree[0] in SEVERAL_COLUMNS:
                raise _RefusedError(f"{_called(node)}() gives several columns, so it stands alone")
            return tree
    raise _not_row_wise(node)


def _function(node: ast.Call) -> Tree:
    match node:
        case ast.Call(ast.Attribute(x, "astype"), [ast.Name("int" | "float" as kind)], []):
            return "as_integer" if kind == "int" else "positive", _tree(x)
        case ast.Call(ast.Attribute(x, "isin"), [values], []):
            return _isin(x, values)
        case ast.Call(ast.Attribute(x, "isna" | "notna" as kind), [], []):
            return ("isna", _tree(x)) if kind == "isna" else ("logical_not", ("isna", _tree(x)))
    name = _called(node)
    if name in _SPECIAL:
        return _call(_SPECIAL[name], node)
    name = _SYNONYMS.get(name, name)
    if name not in ROW_WISE:
        raise _not_row_wise(node.func)
    if node.keywords or len(node.args) != ROW_WISE[name]:
        raise _RefusedError(f"here {_called(node)}() takes {ROW_WISE[name]} plain argument(s)")
    return _where(*node.args) if name == "where" else (name, *map(_tree, node.args))


def _where(condition: ast.expr, *choices: ast.expr) -> Tree:
    missing = "np.nan", "numpy.nan", "None"
    test = _tree(condition)
    trees = [MISSING if ast.unparse(choice) in missing else _tree(choice) for choice in choices]
    if is_stateful(test) and any(MISSING in subtrees(tree) for tree in trees):
        raise _RefusedError(
            "its condition decides which rows count, so it cannot take constants from those rows; "
            "state them, as in np.where(x < 50, x, np.nan)"
        )
    return "where", test, *trees


def _called(node: ast.Call) -> str:
    return ast.unparse(node.func).removeprefix("numpy.").removeprefix("np.")


def _call(function: Callable[..., Any], node: ast.Call, *first: Any) -> Any:
    """Call one of the functions below with the syntax of the arguments."""
    keywords = {str(keyword.arg): keyword.value for keyword in node.keywords}
    try:
        inspect.signature(function).bind(*first, *node.args, **keywords)
    except TypeError as error:
        raise _RefusedError(f"{_called(node)}(): {error}") from None
    return function(*first, *node.args, **keywords)


def _not_row_wise(node: ast.expr) -> _RefusedError:
    if ast.unparse(node) in ("sw", "sw0", "csw", "csw0"):
        return _RefusedError("only lf.ols_many takes stepwise terms, and each by itself after a +")
    return _RefusedError(
        f"{ast.unparse(node)} is not among the operations known to depend on one row only. "
        "Compute it as a column of the data first. Quote an unusual column name in `backticks`"
    )


def _scalar(node: ast.expr) -> Any:
    match node:
        case ast.Constant(str(value)):
            return value
        case ast.Constant(int(value)) if value < 10**308:
            return value if value < 2**63 else float(value)
        case ast.Constant(float(value)) if math.isfinite(value):
            return value
        case ast.UnaryOp(ast.USub(), ast.Constant(int() | float()) as operand):
            return -_scalar(operand)
    raise _RefusedError(f"{ast.unparse(node)} must be a finite number, or text in quotes")


def _option(node: ast.expr | None, default: Any, *kinds: type) -> Any:
    if node is None or (isinstance(node, ast.Constant) and node.value is None):
        return default
    value = _scalar(node)
    if kinds and type(value) not in kinds:
        raise _RefusedError(f"expected {kinds[0].__name__}, not {value!r}")
    return value


def _list(node: ast.expr, *kinds: type) -> tuple[Any, ...]:
    if not isinstance(node, ast.List | ast.Tuple):
        raise _RefusedError(f"{ast.unparse(node)} must be a list that is written out")
    return tuple(_option(item, None, *kinds) if kinds else _scalar(item) for item in node.elts)


def _degree(node: ast.expr | None, default: int, least: int) -> int:
    degree: int = _option(node, default, int)
    if not least <= degree <= MAX_DEGREE:
        raise _RefusedError(f"the degree must be from {least} to {MAX_DEGREE}")
    return degree


def _constants(*values: Any) -> Tree:
    return tuple(("constant", value) for value in values)


def _category(name: str, data: ast.expr, contrast: Any = None, levels: Any = None) -> Factor:
    reference = None
    if contrast is not None:
        kind = _called(contrast) if isinstance(contrast, ast.Call) else ast.unparse(contrast)
        if kind not in ("Treatment", "contr.treatment"):
            raise _RefusedError(
                "categories have treatment coding, as in C(g, Treatment('a')); "
                "for other contrasts of the levels, use wald_test() on the fit"
            )
        if isinstance(contrast, ast.Call):
            reference = _call(_treatment, contrast)
    return _with_levels(name, data, reference, levels)


def _indicators(
    name: str, /, g: ast.expr, x: Any = None, ref: Any = None, *, levels: Any = None
) -> list[Factor]:
    if isinstance(ref, ast.List | ast.Tuple):
        raise _RefusedError("ref= takes one level; give the rows of the others that level")
    category = _with_levels(name, g, _option(ref, None), levels)
    factors = [dataclasses.replace(category, label=category.column or ast.unparse(g))]
    if x is not None:
        tree = _tree(x)
        if tree[0] == "constant":
            raise _RefusedError(f"name the reference, as in i(g, ref={ast.unparse(x)})")
        label = tree[1] if tree[0] == "column" else ast.unparse(x)
        # As +x, a boolean is 0 or 1, where by itself it would be a category.
        factors.append(Factor(f"{label} in {name}", ("positive", tree), label=label))
    return factors


def _cohorts(name: str, /, cohort: ast.expr, period: ast.expr, *, ref: Any = None) -> Factor:
    columns, reference = (_tree(cohort), _tree(period)), _option(ref, -1, int)
    if reference >= 0 or any(tree[0] != "column" for tree in columns):
        raise _RefusedError("it takes two columns, and as ref= a period before the start, as -1")
    return Factor(
        name, ("cells", *columns), category=True, reference=reference, label=columns[1][1]
    )


def _with_levels(name: str, data: ast.expr, reference: Any, levels: Any) -> Factor:
    declared = None
    if levels is not None:
        listed = _list(levels)
        declared = Levels.of(listed, name, declared=True)
        if not listed or len(declared.values) < len(listed):
            raise _RefusedError("levels= must list each level once")
        if declared.reference(reference) not in listed:
            raise _RefusedError(f"the reference {reference!r} is not among its levels")
    return Factor(name, _tree(data), category=True, levels=declared, reference=reference)


def _treatment(reference: Any = None, *, base: Any = None) -> Any:
    return _option(reference or base, None)


def _identity(x: ast.expr) -> Tree:
    return _tree(x)


def _quoted(name: ast.expr) -> Tree:
    return "column", _option(name, "None", str)


def _isin(x: ast.expr, values: ast.expr) -> Tree:
    listed = _list(values)
    if len({isinstance(value, str) for value in listed}) != 1:
        raise _RefusedError("isin() takes a list of either numbers or text")
    return "isin", _tree(x), ("constant", listed)


def _center(x: ast.expr) -> Tree:
    return "scale", _tree(x), *_constants(True, False, 0)


def _scale(x: ast.expr, center: Any = None, scale: Any = None, ddof: Any = None) -> Tree:
    flags = _option(center, True, bool), _option(scale, True, bool)
    return "scale", _tree(x), *_constants(*flags, _option(ddof, 1, int, float))


def _standardize(x: ast.expr, center: Any = None, rescale: Any = None, ddof: Any = None) -> Tree:
    return _scale(x, center, rescale, ddof or ast.Constant(0))


def _poly(x: ast.expr, degree: Any = None, raw: Any = None) -> Tree:
    operation = "powers" if _option(raw, False, bool) else "poly"
    return operation, _tree(x), ("constant", _degree(degree, 1, 1))


def _bs(
    x: ast.expr,
    df: Any = None,
    knots: Any = None,
    degree: Any = None,
    include_intercept: Any = None,
    lower_bound: Any = None,
    upper_bound: Any = None,
) -> Tree:
    order, whole = _degree(degree, 3, 0), _option(include_intercept, False, bool)
    lower, upper = (_option(bound, None, float, int) for bound in (lower_bound, upper_bound))
    inner = tuple(sorted(_list(knots, float, int))) if knots else ()
    n_quantiles = _option(df, order + whole, int) - order - whole
    if df and knots:
        raise _RefusedError("give either df= or knots=")
    if not 0 <= n_quantiles <= 1000:
        raise _RefusedError(f"df must be from {order + whole} to {order + whole + 1000}")
    if n_quantiles or lower is None or upper is None:
        return "bs", _tree(x), *_constants(n_quantiles, inner, order, whole, lower, upper)
    every = lower, *inner, upper
    if lower >= upper or list(every) != sorted(every):
        raise _RefusedError("the knots must lie between lower_bound and upper_bound")
    return "splines", _tree(x), *_constants(every, order, whole)


def _nested_category(*_: Any, **__: Any) -> Tree:
    raise _RefusedError("C(), i() and sunab() cannot stand inside another function")


_SPECIAL: dict[str, Callable[..., Tree]] = {
    "I": _identity,
    "Q": _quoted,
    "C": _nested_category,
    "i": _nested_category,
    "sunab": _nested_category,
    "isin": _isin,
    "center": _center,
    "scale": _scale,
    "standardize": _standardize,
    "poly": _poly,
    "bs": _bs,
}
