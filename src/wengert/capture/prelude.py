"""Python's iterating builtins, written in Python so that the evaluator can stage their loops.

Nothing here is called directly.
"""

from collections.abc import Callable, Iterator
from typing import Any

_NOTHING = object()


def each(iterable: Any, consumer: Callable[[Any], Any]) -> None:
    for item in iterable:
        consumer(item)


def for_each(iterable: Any, consumer: Callable[[Any], Any]) -> None:
    """Like `each`. The evaluator replaces it with one that also runs a generator's own loops."""
    each(iterable, consumer)


def by_index(sequence: Any) -> Iterator[Any]:
    k = 0
    while True:
        try:
            yield sequence[k]
        except IndexError:
            return
        k += 1


def sum_(iterable: Any, /, start: Any = 0) -> Any:
    def add(item: Any) -> None:
        nonlocal start
        start = start + item

    for_each(iterable, add)
    return start


def prod(iterable: Any, /, *, start: Any = 1) -> Any:
    def multiply(item: Any) -> None:
        nonlocal start
        start = start * item

    for_each(iterable, multiply)
    return start


def fsum(iterable: Any, /) -> Any:
    """With Neumaier's compensation, which is exact to well within a rounding."""
    total = lost = 0.0

    def add(item: Any) -> None:
        nonlocal total, lost
        term = float(item)
        new = total + term
        lost += (total - new) + term if abs(total) >= abs(term) else (term - new) + total
        total = new

    for_each(iterable, add)
    return total + lost if lost == lost else total


def any_(iterable: Any, /) -> bool:
    for item in iterable:
        if item:
            return True
    return False


def all_(iterable: Any, /) -> bool:
    for item in iterable:
        if not item:
            return False
    return True


def map_(function: Callable[..., Any], /, *iterables: Any) -> Iterator[Any]:
    for items in zip(*iterables):
        yield function(*items)


def filter_(function: Callable[[Any], Any] | None, iterable: Any, /) -> Iterator[Any]:
    for item in iterable:
        if item if function is None else function(item):
            yield item


def reduce(function: Callable[[Any, Any], Any], iterable: Any, initial: Any = _NOTHING, /) -> Any:
    for item in iterable:
        initial = item if initial is _NOTHING else function(initial, item)
    if initial is _NOTHING:
        raise TypeError("reduce() of empty iterable with no initial value")
    return initial


def best(items: list[Any], keys: list[Any], largest: bool) -> Any:
    found, found_key = items[0], keys[0]
    for item, key in zip(items[1:], keys[1:]):
        if key > found_key if largest else key < found_key:
            found, found_key = item, key
    return found


def until(function: Callable[[], Any], sentinel: Any) -> Iterator[Any]:
    while (item := function()) != sentinel:
        yield item


def tabulate(function: Callable[[int], Any], count: int) -> list[Any]:
    return [function(k) for k in range(count)]
