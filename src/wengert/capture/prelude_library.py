"""Functions of `functools` and `statistics`, in Python that the evaluator can follow.

Nothing here is called directly.
"""

import functools
import math
import statistics
import types
from collections.abc import Callable
from typing import Any

_CacheInfo = type(functools.cache(len).cache_info())


def is_worth_caching(arguments: tuple[Any, ...]) -> bool:
    """The evaluator replaces this with a test that no argument may have a derivative."""
    return True


class Cache:
    """What `lru_cache` puts round a function."""

    def __init__(self, function: Any, maxsize: int | None, typed: bool, _: type) -> None:
        self._settings = function, maxsize, typed
        self.cache_clear()

    def cache_clear(self) -> None:
        self._results: dict[Any, Any] = {}
        self._hits = self._misses = 0

    def cache_info(self) -> Any:
        return _CacheInfo(self._hits, self._misses, self._settings[1], len(self._results))

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        return self if instance is None else types.MethodType(self, instance)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        function, maxsize, typed = self._settings
        given = (*args, *kwargs.values())
        if not is_worth_caching(given):
            return function(*args, **kwargs)
        key = given, tuple(kwargs), tuple(map(type, given)) if typed else None
        if key in self._results:
            self._hits += 1
            if maxsize is not None:
                self._results[key] = self._results.pop(key)
            return self._results[key]
        self._misses += 1
        result = self._results[key] = function(*args, **kwargs)
        if maxsize is not None and len(self._results) > maxsize:
            del self._results[next(iter(self._results))]
        return result


class _Key:
    def __init__(self, compare: Callable[[Any, Any], Any], obj: Any) -> None:
        self.compare, self.obj = compare, obj

    def __lt__(self, other: "_Key") -> Any:
        return self.compare(self.obj, other.obj) < 0

    def __gt__(self, other: "_Key") -> Any:
        return self.compare(self.obj, other.obj) > 0

    def __eq__(self, other: Any) -> Any:
        return self.compare(self.obj, other.obj) == 0


def cmp_to_key(mycmp: Callable[[Any, Any], Any]) -> Any:
    return functools.partial(_Key, mycmp)


# Each statistic is given a list of at least two numbers.


def mean(data: list[Any]) -> Any:
    return sum(data) / len(data)


def fmean(data: list[Any], weights: Any = None) -> Any:
    if weights is None:
        return math.fsum(data) / len(data)
    weights = list(weights)
    return math.fsum(v * w for v, w in zip(data, weights, strict=True)) / math.fsum(weights)


def harmonic_mean(data: list[Any], weights: Any = None) -> Any:
    if min(data) < 0:
        raise statistics.StatisticsError("harmonic mean does not support negative values")
    return 0 if min(data) == 0 else 1 / fmean([1 / v for v in data], weights)


def _squared_deviations(data: list[Any], centre: Any) -> Any:
    centre = mean(data) if centre is None else centre
    return sum((v - centre) * (v - centre) for v in data)


def variance(data: list[Any], xbar: Any = None) -> Any:
    return _squared_deviations(data, xbar) / (len(data) - 1)


def pvariance(data: list[Any], mu: Any = None) -> Any:
    return _squared_deviations(data, mu) / len(data)


def stdev(data: list[Any], xbar: Any = None) -> float:
    return math.sqrt(variance(data, xbar))


def pstdev(data: list[Any], mu: Any = None) -> float:
    return math.sqrt(pvariance(data, mu))


def dispatched_method(
    dispatcher: Any, instance: Any, owner: type, first: Any, /, *args: Any, **kwargs: Any
) -> Any:
    """A `singledispatchmethod`, without the cache of weak references that some Pythons give it."""
    method = dispatcher.dispatch(first.__class__)
    if isinstance(method, staticmethod):
        return method.__func__(first, *args, **kwargs)
    if isinstance(method, classmethod):
        return method.__func__(owner, first, *args, **kwargs)
    return method(instance, first, *args, **kwargs)
