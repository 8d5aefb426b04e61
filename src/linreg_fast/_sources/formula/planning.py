"""Choose a formula's design, after the passes that its transforms and levels need."""

import dataclasses
import functools
import math
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Mapping
from dataclasses import dataclass

from linreg_fast._core.chunks import Chunk, Wanted
from linreg_fast._core.errors import DataError, listing
from linreg_fast._core.remembering import remembered
from linreg_fast._formula import dates
from linreg_fast._formula.formula import FIXED_CONSTANTS, Formula
from linreg_fast._formula.layout import Layout
from linreg_fast._formula.learning import learn, unsettled
from linreg_fast._formula.levels import BOOLEAN, NO_LEVELS, Level, Levels
from linreg_fast._formula.lookahead import check_no_lookahead
from linreg_fast._formula.operations import COMPARISONS, LOGIC, inputs
from linreg_fast._formula.parsing import parse
from linreg_fast._formula.reading import Category, Reader
from linreg_fast._formula.slices import Slice
from linreg_fast._formula.vectors import read_by, with_elements
from linreg_fast._sources.designs import Design
from linreg_fast._sources.formula.design import FormulaDesign
from linreg_fast._sources.request import Request, names_in
from linreg_fast._sources.tables import Data
from linreg_fast._sums.batch import Batch
from linreg_fast._sums.schema import Schema, check_unique, check_width

# The levels of each factor that has been read; None for a number.
Found = Mapping[str, Levels | None]

# The levels in some rows (None if no row counts), and the rows per level of text that has no C().
_Tally = tuple[Found | None, Counter[tuple[str, Level]]]


def formula_design(request: Request, data: Data) -> Design:
    known = request.known
    fitted = known and known.layout and known.layout.final
    if not (known and fitted and request.X is None and request.y is None):
        return _new_design(request, data)
    # A fit's own formula is planned without a look at the data, so once is enough.
    designs, options = _designs_of(known), _options(request)
    if options in designs:
        data.check_present(designs[options].wanted)
        return designs[options]
    return designs.setdefault(options, _new_design(request, data))


@remembered
def _designs_of(known: Schema) -> dict[Hashable, Design]:
    return {}


def _options(request: Request) -> Hashable:
    """The parts of a request that the design for a fit depends on, as a key for the cache."""
    keys = tuple((role, *names) for role, names in request.key_columns().items())
    flags = request.needs_y, request.fixed_columns, request.takes_unseen
    return keys, flags, request.weights, request.weights_type, request.missing


def _new_design(request: Request, data: Data) -> Design:
    known = request.known
    before = known.layout if known else None
    if known and request.y is not None and set(names_in(request.y, "y")) != set(known.targets):
        raise DataError(f"expected the targets {listing(known.targets)}, but got {request.y!r}")
    formula = choose_formula(request, data, before)
    targets = tuple(target.name for target in formula.targets)
    read = known.targets if known and before else request.only or targets
    blank = known and dataclasses.replace(known, features=(), targets=(), layout=None)
    schema = dataclasses.replace(
        dataclasses.replace(request, known=blank).schema((), (), named=True),
        targets=read if request.needs_y else (),
        several_targets=len(targets) > 1,
        intercept=formula.intercept,
        vectors=read_by(formula, data.widths),
    )
    check_unique([*targets, *(":".join(term) for term in formula.terms)])
    if known and before and before.final:
        schema = dataclasses.replace(schema, features=known.features, layout=before)
        reader = _make_reader(formula, schema, request).for_final(before, known.features)
        data.check_present(reader.wanted)
        return FormulaDesign(reader, before, schema)

    reader = _make_reader(formula, schema, request)
    data.check_present(reader.wanted)
    if formula.learned:
        raise DataError(
            f"cannot add rows to these statistics: {listing(formula.learned)} took constants "
            f"from the rows so far, which new rows would change; {FIXED_CONSTANTS}"
        )
    _check_before_reading(formula, request, data)
    plan = functools.partial(_plan, schema, request, data)
    if dated := dates.dated_columns(formula):
        if not data.rereadable:
            return _DesignOfStream(formula, plan, plan(formula))
        formula = dates.pinned(formula, dates.find_zones(dated, reader.wanted, data.read))
    return plan(formula)


@dataclass
class _DesignOfStream:
    """A stream that can be read only once shows its zones as it goes, and is planned anew then."""

    formula: Formula
    plan: Callable[[Formula], FormulaDesign]
    design: FormulaDesign
    zones: dates.Zones = frozenset()

    @property
    def wanted(self) -> Wanted:
        return self.design.wanted

    def batches(self, chunk: Chunk) -> Iterable[Batch]:
        names = dates.dated_columns(self.formula)
        zones = self.zones | dates.zones_in(names, chunk)
        if self.design.layout.final:  # the first batch fixes the model, so it cannot wait
            zones |= {(name, "UTC") for name in set(names).difference(dict(zones))}
        if zones != self.zones:
            self.zones, self.design = zones, self.plan(dates.pinned(self.formula, zones))
        return self.design.batches(chunk)


def _check_before_reading(formula: Formula, request: Request, data: Data) -> None:
    """Refuse what no rows could make possible, before a pass is spent on them."""
    narrowest = Layout(formula, tuple(factor.levels for factor in formula.factors), final=True)
    check_width(len(narrowest.columns), len(formula.targets))
    stateful = unsettled(formula)
    if stateful and request.in_windows:
        # Any of the others may turn out to be a category, so this is checked again later.
        check_no_lookahead(formula, {f.name for f in set(formula.factors).difference(stateful)})
    if stateful and not data.rereadable:
        raise DataError(
            f"{stateful[0].name} needs all the rows first, but this source can be read only "
            f"once; pass a list, a file or a frame, or {FIXED_CONSTANTS}"
        )


def _plan(schema: Schema, request: Request, data: Data, written: Formula) -> FormulaDesign:
    """The design of new sums, after the passes for their constants and levels."""
    written = dataclasses.replace(written, targets=request.settled_targets or written.targets)
    formula = learn(written, _make_reader(written, schema, request), data.read)
    reader = _make_reader(formula, schema, request)
    if not request.fixed_columns:
        # A column that has been a category stays one, even where its next rows are plain numbers.
        before = request.known.layout if request.known else None
        hints = {n: v for n, v in before.categories.items() if v.values} if before else {}
        hints |= {factor.name: factor.levels for factor in formula.factors if factor.levels}
        layout = _layout_with(formula, {})
        return FormulaDesign(dataclasses.replace(reader, known=hints), layout, schema)

    found = _find_levels(formula, reader, data) if data.rereadable else _stated_levels(formula)
    layout = _layout_with(formula, found).settled(every_level=request.every_level)
    if formula.learned and request.in_windows:
        check_no_lookahead(written, layout.categories)
    _layout_with(formula, found).check_complete()  # only an open layout warns of lookalike levels
    targets = tuple(target.name for target in formula.targets)
    check_width(len(layout.names), len(targets))
    check_unique(layout.names + targets)
    schema = dataclasses.replace(schema, features=layout.names, layout=layout)
    forecasts = request.in_windows and bool(schema.weights)
    reader = dataclasses.replace(reader, unread=not data.rereadable, forecasts=forecasts)
    return FormulaDesign(reader.for_final(layout, layout.names), layout, schema)


def _layout_with(formula: Formula, found: Found, *, final: bool = False) -> Layout:
    return Layout(formula, tuple(found.get(factor.name) for factor in formula.factors), final)


def choose_formula(request: Request, data: Data, before: Layout | None) -> Formula:
    if before and request.X in (None, before.formula.text):
        return before.formula
    if request.formula and not before:
        return request.formula
    reserved = [*request.common_columns, *data.saved_index, *request.reserved]
    formula = parse(request.X, data.names, reserved)
    if widths := data.find_vectors([f.name for f in formula.factors if f.column == f.name]):
        sizes = ([widths.get(name, 1) for name in term] for term in formula.terms)
        check_width(sum(map(math.prod, sizes)), len(formula.targets))
        formula = with_elements(formula, widths)
    if request.intercept is not None:
        formula = dataclasses.replace(formula, intercept=request.intercept)
    if not before:
        return dates.awaiting_zones(formula)
    if before.final:  # fit_intercept=False may have removed it
        formula = dataclasses.replace(formula, intercept=before.formula.intercept)
    before.formula.check_same_model(formula)
    return before.formula


def _make_reader(formula: Formula, schema: Schema, request: Request) -> Reader:
    by_name = {target.name: target for target in formula.targets}
    targets = tuple(by_name[name] for name in schema.targets)
    in_products = {name for term in formula.terms if len(term) > 1 for name in term}
    plain: set[str] = set()
    worked_on: set[str] = set()
    for factor in formula.factors + targets:
        if factor.column == factor.name and factor.name not in in_products:
            plain.add(factor.name)
        else:
            worked_on.update(inputs(factor))
    return Reader(
        formula.factors,
        targets,
        schema.weights,
        schema.weights_type == "frequency",
        schema.missing == "drop",
        request.key_columns(),
        frozenset(plain - worked_on),
        takes_unseen=request.takes_unseen,
    )


def _stated_levels(formula: Formula) -> Found:
    """The levels that can be known without reading a row."""
    found: dict[str, Levels | None] = {}
    for factor in formula.factors:
        truth = factor.tree[0] in COMPARISONS or factor.tree[0] in LOGIC
        found[factor.name] = factor.levels or (BOOLEAN if truth else None)
        if factor.category and not found[factor.name]:
            raise DataError(
                f"this model needs the levels of {factor.name} before it starts, but this source "
                "can be read only once; list them, as in C(g, levels=['a', 'b']), or pass a list, "
                "a file or a frame"
            )
    return found


def _find_levels(formula: Formula, reader: Reader, data: Data) -> Found:
    """The first rows tell which factors are categories. Only those need a pass, if any do."""

    def of_rows(reader: Reader, rows: Slice) -> _Tally:
        screen = reader.screen(rows)
        if not screen.counted.any():
            return None, Counter()
        values = reader.values(rows, screen)
        found = {n: v.levels if isinstance(v, Category) else None for n, v in values.items()}
        bare = _layout_with(formula, within_width(found)).bare_categories
        counts = Counter[tuple[str, Level]]()
        for name, own in values.items():
            if name in bare and isinstance(own, Category) and own.levels.kind == "text":
                counts.update({(name, k): n for k, n in reader.counts(rows, screen, own).items()})
        return found, counts

    def within_width(found: Found) -> Found:
        check_width(len(_layout_with(formula, found, final=True).columns), 0)
        return found

    def merge(earlier: _Tally, later: _Tally) -> _Tally:
        (first, counts), (second, more) = earlier, later
        counts.update(more)
        if first is None or second is None or first == second:
            return second if first is None else first, counts
        both = _layout_with(formula, first).union(_layout_with(formula, second))
        return within_width({**first, **both.categories}), counts

    try:
        rows = next(iter(data.read(reader.wanted).through(reader.slices)))
        first = of_rows(reader, rows)[0] or {}
    except DataError:  # Dask and Spark have no first rows, and a real fault shows again below
        first = {}
    settled = {name: levels for name, levels in first.items() if not levels or levels.declared}
    if len(settled) == len(formula.factors):
        return settled
    narrow = reader.for_only(factor for factor in formula.factors if factor.name not in settled)

    none = {f.name: f.levels or NO_LEVELS for f in formula.factors if f.category}
    found, counts = (
        data.read(narrow.wanted)
        .through(narrow.slices)
        .reduce(functools.partial(of_rows, narrow), merge)
    )
    for name, levels in _layout_with(formula, found or {}).bare_categories.items():
        own = [counts[name, level] for level in levels.values]
        levels.check_not_numbers(name, complete=True)
        levels.check_repeated(name, round(sum(own)), own)
    return {**none, **settled, **(found or {})}
