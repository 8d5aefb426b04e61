"""One table, whose every read serves several formulas."""

import dataclasses
from collections.abc import Callable, Collection, Iterable, Sequence
from typing import Any

from linreg_fast._core.chunks import Chunk, Role, Wanted
from linreg_fast._core.coded import Coded
from linreg_fast._core.errors import DataError
from linreg_fast._core.parts import reducing
from linreg_fast._core.types import T
from linreg_fast._formula.families import columns_of
from linreg_fast._sources.designs import Design
from linreg_fast._sources.formula.planning import choose_formula, formula_design
from linreg_fast._sources.recognise import open_data, with_columns_known
from linreg_fast._sources.request import Request
from linreg_fast._sums.batch import Batch, Source

Job = tuple[Design, Callable[[Batch], T]]


@dataclasses.dataclass(frozen=True)
class _AsStored:
    """Reads some of a design's numbers in their own type, as a bare term of another formula does.

    A categorical of numbers is a category in ``y ~ g``, but numbers in ``y ~ g + np.log(g)``.
    """

    design: Design
    names: list[str]

    @property
    def wanted(self) -> Wanted:
        return {**self.design.wanted, **dict.fromkeys(self.names, "any")}

    def batches(self, chunk: Chunk) -> Iterable[Batch]:
        for name in self.names:
            if isinstance(column := chunk.columns[name], Coded) and (column.codes >= 0).any():
                raise _read_differently(name)
        return self.design.batches(chunk)


def _read_differently(name: str) -> DataError:
    return DataError(
        f"column {name!r} is a label in one model and a value in another, and this source can be "
        "read only once; give it a second name, or pass a list, a file or a frame"
    )


class SharedTable:
    def __init__(self, request: Request) -> None:
        self.data, self.n_threads = open_data(request), request.threads

    def parsed(self, request: Request) -> Request:
        """With its formula read, and its labels' names told apart from their operators."""
        request = with_columns_known(request, self.data)
        formula = choose_formula(request, self.data, None)
        read = [*columns_of(formula.targets + formula.factors), *request.common_columns]
        self.data.check_present(dict.fromkeys(read, "any"))
        return dataclasses.replace(request, formula=formula)

    def design(self, request: Request, bare: Collection[str] = ()) -> Design:
        """``bare`` are the columns that are terms by themselves in any of the formulas."""
        design = formula_design(request, self.data)
        names = [name for name in bare if design.wanted.get(name) == "number"]
        return _AsStored(design, names) if names else design

    def source(self, design: Design) -> Source:
        return self.data.read(design.wanted).through(design.batches)

    def reduce(self, jobs: Sequence[Job[T]], merge: Callable[[T, T], T]) -> list[T]:
        """Each job's ``Source.reduce``. Only jobs that need a column read in different ways take
        more than one read.
        """
        if not jobs:
            return []
        wanted, now, later = dict[str, Role](), list[int](), list[int]()
        for k, (design, _) in enumerate(jobs):
            differ = [name for name, own in design.wanted.items() if wanted.get(name, own) != own]
            if differ and not self.data.rereadable:
                raise _read_differently(differ[0])
            (later if differ else now).append(k)
            wanted |= {} if differ else design.wanted
        designs = [jobs[k] for k in now]

        def of_chunk(chunk: Chunk) -> list[T]:
            memo: dict[Any, Any] = {}

            def with_memo(function: Callable[[Batch], T]) -> Callable[[Batch], T]:
                return lambda batch: function(dataclasses.replace(batch, memo=memo))

            return [reducing(own.batches, with_memo(task), merge)(chunk) for own, task in designs]

        found = self.data.read(wanted).reduce(of_chunk, lambda *both: list(map(merge, *both)))
        found += self.reduce([jobs[k] for k in later], merge)
        return [result for _, result in sorted(zip(now + later, found, strict=True))]
