"""Work out once what depends on one immutable object alone."""

import functools
import weakref
from collections.abc import Callable
from typing import TypeVar

from linreg_fast._core.types import T

Owner = TypeVar("Owner")


def remembered(function: Callable[[Owner], T]) -> Callable[[Owner], T]:
    """Keep ``function(owner)`` for as long as the owner lives. It must not refer to the owner.

    Unlike a ``cached_property``, it is kept outside the owner, and so is in no pickle. Unlike an
    ``lru_cache``, it hashes nothing and keeps no owner alive. Threads that race get one result.
    """
    results: dict[int, tuple[T, object]] = {}

    @functools.wraps(function)
    def recall(owner: Owner) -> T:
        if (key := id(owner)) not in results:
            # Not weakref.finalize, which stops working while the interpreter exits.
            watch = weakref.ref(owner, functools.partial(results.pop, key))
            results.setdefault(key, (function(owner), watch))
        return results[key][0]

    return recall
