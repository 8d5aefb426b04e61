"""One table, whose every read serves several formulas."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any

from linreg_fast._core.chunks import Chunk, Role
from linreg_fast._core.parts import reducing
from linreg_fast._core.types import T
from linreg_fast._formula.families import columns_of
from linreg_fast._sources.designs import Design
from linreg_fast._sources.formula.planning import choose_formula, formula_design
from linreg_fast._sources.recognise import open_data, with_columns_known
from linreg_fast._sources.request import Request
from linreg_fast._sums.batch import Batch, Source

Job = tuple[Design, Callable[[Batch], T]]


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

    def design(self, request: Request) -> Design:
        return formula_design(request, self.data)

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
            alike = all(wanted.get(name, role) == role for name, role in design.wanted.items())
            (now if alike else later).append(k)
            wanted |= design.wanted if alike else {}
        designs = [jobs[k] for k in now]

        def of_chunk(chunk: Chunk) -> list[T]:
            memo: dict[Any, Any] = {}

            def with_memo(function: Callable[[Batch], T]) -> Callable[[Batch], T]:
                return lambda batch: function(dataclasses.replace(batch, memo=memo))

            return [reducing(own.batches, with_memo(task), merge)(chunk) for own, task in designs]

        found = self.data.read(wanted).reduce(of_chunk, lambda *both: list(map(merge, *both)))
        found += self.reduce([jobs[k] for k in later], merge)
        return [result for _, result in sorted(zip(now + later, found, strict=True))]
