"""NumPy's iterators and callers, in Python that the evaluator can follow.

Nothing here is called directly.
"""

import math
from typing import Any

import numpy as np


def ndenumerate(arr: Any) -> Any:
    arr = np.asarray(arr)
    return zip(np.ndindex(arr.shape), arr.flat)


def by_method(thing: Any, name: str, /, *args: Any, **kwargs: Any) -> Any:
    """How `np.cumsum` and its like reach the method of an array that is no ndarray."""
    is_plain = not (hasattr(thing, name) or hasattr(thing, "__array_wrap__"))
    return getattr(np.asarray(thing) if is_plain else thing, name)(*args, **kwargs)


class Broadcast:
    def __init__(self, *arrays: Any) -> None:
        stretched = np.broadcast_arrays(*arrays) or (np.zeros(()),)
        self.shape, self.size, self.numiter = stretched[0].shape, stretched[0].size, len(arrays)
        self.ndim = self.nd = len(self.shape)
        self._stretched = stretched
        self.reset()

    def reset(self) -> None:
        self.iters = tuple([array.flat for array in self._stretched])
        self._items = zip(*self.iters)

    def __iter__(self) -> Any:
        return self._items

    def __next__(self) -> Any:
        return next(self._items)


class Walk:
    """An `np.nditer` over views of one shape, in the order "C" or "F"."""

    def __init__(self, operands: Any, views: Any, flags: tuple[str, ...], order: str) -> None:
        self.operands, self.nop, self.itersize = operands, len(operands), views[0].size
        self._views, self._flags, self._step = views, flags, 1 if order == "C" else -1
        self.reset()

    def reset(self) -> None:
        self.iterindex, self._has_started = 0, False

    def _position(self) -> tuple[int, ...]:
        if self.finished:
            raise ValueError("Iterator is past the end")
        return _unravelled(self.iterindex, self._views[0].shape[:: self._step])[:: self._step]

    @property
    def finished(self) -> bool:
        return bool(self.iterindex >= self.itersize)

    @property
    def multi_index(self) -> tuple[int, ...]:
        if "multi_index" not in self._flags:
            raise ValueError("Iterator is not tracking a multi-index")
        return self._position()

    @property
    def index(self) -> int:
        if "c_index" not in self._flags and "f_index" not in self._flags:
            raise ValueError("Iterator does not have an index")
        step, flat = 1 if "c_index" in self._flags else -1, 0
        for k, length in zip(self._position()[::step], self._views[0].shape[::step]):
            flat = flat * length + k
        return flat

    @property
    def value(self) -> Any:
        return self[0] if self.nop == 1 else tuple([self[k] for k in range(self.nop)])

    def __getitem__(self, k: int) -> Any:
        return self._views[k][(*self._position(), ...)]

    def __setitem__(self, k: int, value: Any) -> None:
        self[k][...] = value

    def iternext(self) -> bool:
        self.iterindex += 1
        return not self.finished

    def __iter__(self) -> Any:
        first, self._has_started = self.iterindex + self._has_started, True
        return map(self._visit, range(first, self.itersize))

    def _visit(self, k: int) -> Any:
        self.iterindex = k
        return self.value

    def __next__(self) -> Any:
        self.iterindex, self._has_started = self.iterindex + self._has_started, True
        if self.finished:
            raise StopIteration
        return self.value

    def close(self) -> None:
        """Nothing is buffered, so nothing is left to write."""

    def __enter__(self) -> "Walk":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def apply_along_axis(func1d: Any, axis: int, arr: Any, *args: Any, **kwargs: Any) -> Any:
    arr = np.asarray(arr)
    lines = np.moveaxis(arr, axis, -1)
    others = lines.shape[:-1]
    if 0 in others:
        raise ValueError("Cannot apply_along_axis when any iteration dimensions are 0")

    def apply(k: int) -> Any:
        return func1d(lines[_unravelled(k, others)], *args, **kwargs)

    first = _deciding_dtype(apply(0))
    results = np.empty((math.prod(others), *first.shape), first.dtype)
    results[0] = first
    for k in range(1, len(results)):
        results[k] = apply(k)
    # The axes of a result take the place of the one that was consumed.
    start, own = axis % arr.ndim, range(len(others), len(others) + first.ndim)
    order = (*range(start), *own, *range(start, len(others)))
    return results.reshape(others + first.shape).transpose(order)


def _unravelled(k: int, shape: tuple[int, ...]) -> tuple[int, ...]:
    index: tuple[int, ...] = ()
    for length in shape[::-1]:
        k, index = k // length, (k % length, *index)
    return index


def _deciding_dtype(value: Any) -> Any:
    type(value)  # Having been asked, the evaluator lets no integer stand in for a float.
    return np.asarray(value)


def vectorized(self: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """A call of an `np.vectorize` that has no signature."""
    given: dict[Any, Any] = {**dict(enumerate(args)), **kwargs}
    mapped = [key for key in given if key not in self.excluded]
    if not mapped:
        return self.pyfunc(*args, **kwargs)
    arrays = np.broadcast_arrays(*[np.asarray(given[key]) for key in mapped])
    shape, size = arrays[0].shape, arrays[0].size
    columns = [array.ravel() for array in arrays]

    def apply(entries: list[Any]) -> Any:
        values = {**given, **dict(zip(mapped, entries))}
        positional = [values[k] for k in range(len(args))]
        result = self.pyfunc(*positional, **{key: values[key] for key in kwargs})
        return result if isinstance(result, tuple) else (result,)

    dtypes, first = self.otypes, None
    if dtypes is None:
        if size == 0:
            raise ValueError("cannot call `vectorize` on size 0 inputs unless `otypes` is set")
        first = apply([column[0] for column in columns])
        dtypes = [_deciding_dtype(part).dtype for part in first]
    outputs = [np.empty(size, dtype) for dtype in dtypes]

    def store(k: int, parts: Any) -> None:
        for output, part in zip(outputs, parts, strict=True):
            output[k] = part

    reuses_first = first is not None and self.cache
    if reuses_first:
        store(0, first)
    for k in range(int(reuses_first), size):
        store(k, apply([column[k].item() for column in columns]))
    shaped = tuple([output.reshape(shape) for output in outputs])
    return shaped[0] if len(shaped) == 1 else shaped


Cores = tuple[tuple[str, ...], ...]  # For each operand, the names of its last axes.


def vectorized_over_cores(
    self: Any, args: tuple[Any, ...], kwargs: dict[str, Any], inputs: Cores, outputs: Cores
) -> Any:
    """A call of an `np.vectorize` that has a signature."""
    given: dict[Any, Any] = {**dict(enumerate(args)), **kwargs}
    mapped = [key for key in given if key not in self.excluded]
    if not mapped:
        return self.pyfunc(*args, **kwargs)
    if len(mapped) != len(inputs):
        raise TypeError(
            f"wrong number of positional arguments: expected {len(inputs)}, got {len(mapped)}"
        )
    lengths: dict[str, int] = {}
    arrays = [np.asarray(given[key]) for key in mapped]
    outer = np.broadcast_shapes(*[_stack_shape(*pair, lengths) for pair in zip(arrays, inputs)])
    size = math.prod(outer)

    def shape_of(core: tuple[str, ...]) -> tuple[int, ...]:
        return tuple([lengths[name] for name in core])

    stacks = [np.broadcast_to(x, outer + shape_of(core)) for x, core in zip(arrays, inputs)]

    def apply(k: int) -> Any:
        values = {**given, **{key: x[_unravelled(k, outer)] for key, x in zip(mapped, stacks)}}
        positional = [values[j] for j in range(len(args))]
        result = self.pyfunc(*positional, **{key: values[key] for key in kwargs})
        parts = result if isinstance(result, tuple) else (result,)
        if len(parts) != len(outputs):
            raise ValueError(
                f"wrong number of outputs from pyfunc: expected {len(outputs)}, got {len(parts)}"
            )
        return parts

    if not size and self.otypes is None:
        raise ValueError("cannot call `vectorize` on size 0 inputs unless `otypes` is set")
    first = [_deciding_dtype(part) for part in apply(0)] if size else []
    for part, core in zip(first, outputs):
        _stack_shape(part, core, lengths)
    if any(name not in lengths for core in outputs for name in core):
        raise ValueError("cannot call `vectorize` with new output dimensions on size 0 inputs")
    dtypes = self.otypes or [part.dtype for part in first]
    results = [np.empty((size, *shape_of(core)), dtype) for core, dtype in zip(outputs, dtypes)]
    for result, part in zip(results, first):
        result[0] = part
    for k in range(1, size):
        for result, part in zip(results, apply(k)):
            result[k] = part
    shaped = tuple([result.reshape(outer + result.shape[1:]) for result in results])
    return shaped[0] if len(shaped) == 1 else shaped


def _stack_shape(x: Any, core: tuple[str, ...], lengths: dict[str, int]) -> Any:
    """The shape before the core's axes, whose lengths are entered by name or must agree."""
    if x.ndim < len(core):
        raise ValueError(
            f"{x.ndim}-dimensional argument does not have enough dimensions "
            f"for all core dimensions {core}"
        )
    for name, length in zip(core, x.shape[x.ndim - len(core) :]):
        if lengths.setdefault(name, length) != length:
            raise ValueError(
                f"inconsistent size for core dimension {name!r}: {length} vs {lengths[name]}"
            )
    return x.shape[: x.ndim - len(core)]
