"""Python's iterating builtins, written in Python so that the evaluator can stage their loops.

Nothing here is called directly.
"""

import operator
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
        except (IndexError, StopIteration):
            return
        k += 1


def mapped(function: Callable[[Any], Any], iterable: Any) -> list[Any]:
    return [function(item) for item in iterable]


def assigned(frame: Any, /, **columns: Any) -> Any:
    frame = frame.copy()
    for label, value in columns.items():
        frame[label] = value(frame) if callable(value) else value
    return frame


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


def filter_(function: Callable[[Any], Any] | None, iterable: Any, /) -> Iterator[Any]:
    for item in iterable:
        if item if function is None else function(item):
            yield item


def reduce(function: Callable[[Any, Any], Any], iterable: Any, /, initial: Any = _NOTHING) -> Any:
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


def accumulate(iterable: Any, func: Any = None, *, initial: Any = None) -> Iterator[Any]:
    combine, total = operator.add if func is None else func, _NOTHING
    if initial is not None:
        yield (total := initial)
    for item in iterable:
        total = item if total is _NOTHING else combine(total, item)
        yield total


def flatten(iterables: Any, /) -> Iterator[Any]:
    return (item for iterable in iterables for item in iterable)


def compress(data: Any, selectors: Any) -> Iterator[Any]:
    return (item for item, is_selected in zip(data, selectors) if is_selected)


def starmap(function: Callable[..., Any], iterable: Any, /) -> Iterator[Any]:
    return map(lambda args: function(*args), iterable)  # noqa: C417


def count_elements(counts: Any, iterable: Any, /) -> None:
    for item in iterable:
        counts[item] = counts.get(item, 0) + 1


def _boundary(items: Any, low: int, high: Any, key: Any, is_before: Callable[[Any], Any]) -> int:
    """The position that follows the sorted items for which `is_before` holds."""
    if low < 0:
        raise ValueError("lo must be non-negative")
    if high is None or high == -1:
        high = len(items)
    while low < high:
        middle = (low + high) // 2
        if is_before(items[middle] if key is None else key(items[middle])):
            low = middle + 1
        else:
            high = middle
    return low


def bisect_left(a: Any, x: Any, lo: int = 0, hi: Any = None, *, key: Any = None) -> int:
    return _boundary(a, lo, hi, key, lambda item: item < x)


def bisect_right(a: Any, x: Any, lo: int = 0, hi: Any = None, *, key: Any = None) -> int:
    return _boundary(a, lo, hi, key, lambda item: not x < item)


def insort_left(a: Any, x: Any, lo: int = 0, hi: Any = None, *, key: Any = None) -> None:
    a.insert(bisect_left(a, x if key is None else key(x), lo, hi, key=key), x)


def insort_right(a: Any, x: Any, lo: int = 0, hi: Any = None, *, key: Any = None) -> None:
    a.insert(bisect_right(a, x if key is None else key(x), lo, hi, key=key), x)


def tabulate(function: Callable[[int], Any], count: int) -> list[Any]:
    return [function(k) for k in range(count)]
