"""NumPy's functions and ufuncs on tensors. They keep NumPy's meaning, and return tensors."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from wengert.eager.core import Core, apply, new_tensor
from wengert.eager.memory import Memory
from wengert.eager.nested import apply_numpy, mapped
from wengert.eager.shapes import Shapes

Function = Callable[..., Any]

_OF_THE_TYPE = (np.shape, np.ndim, np.size, np.result_type, np.iscomplexobj, np.isrealobj)
_SHAPED_LIKE = (np.zeros_like, np.ones_like, np.empty_like)
_WRITERS = (np.copyto, np.put, np.place, np.putmask, np.put_along_axis, np.fill_diagonal)
_VIEWS = (
    np.transpose, np.swapaxes, np.moveaxis, np.squeeze, np.expand_dims, np.flip, np.broadcast_to,
)  # fmt: skip


def _called(x: Any, call: tuple[Any, ...]) -> Any:
    function, args, keywords = call
    return function(x, *args, **dict(keywords))


def _written(function: Function, target: Any, /, *args: Any, **kwargs: Any) -> Any:
    changed = target.copy()
    function(changed, *args, **kwargs)
    return changed


def _written_at(ufunc: np.ufunc, target: Any, *args: Any) -> Any:
    changed = target.copy()
    ufunc.at(changed, *args)
    return changed


def _written_out(function: Function, out: Any, /, *args: Any, **kwargs: Any) -> Any:
    changed = [None if x is None else x.copy() for x in out]
    found = function(*args, **kwargs, out=changed[0] if len(out) == 1 else tuple(changed))
    return (changed[0],) if len(out) == 1 else found


def _store(target: Any, value: Any) -> Any:
    """A plain array refuses a value that requires grad."""
    if target is None:
        return value
    target[...] = value if isinstance(target, Core) else np.array(value)
    return target


def _with_out(function: Function, args: Any, kwargs: dict[str, Any]) -> Any:
    out = kwargs.pop("out", None)
    if out is None:
        return apply_numpy(function, args, kwargs)
    out = out if isinstance(out, tuple) else (out,)
    values = apply_numpy(_written_out, (function, out, *args), kwargs)
    stored = tuple([_store(target, value) for target, value in zip(out, values)])
    return stored[0] if len(out) == 1 else stored


class Dispatch(Shapes):
    __slots__ = ()

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **kwargs: Any) -> Any:
        if method == "at":
            _store(inputs[0], apply_numpy(_written_at, (ufunc, *inputs), {}))
            return None
        if method != "__call__":
            return _with_out(getattr(ufunc, method), inputs, kwargs)
        if not kwargs and ufunc.nout == 1:
            if isinstance(inputs[0], np.generic) and ufunc in _ARITHMETIC:
                inputs = (inputs[0].item(), *inputs[1:])  # As in `np.sqrt(2) * t`.
            if all(isinstance(x, Core | float | int) or type(x) is np.ndarray for x in inputs):
                return apply(ufunc, *inputs)
        return _with_out(ufunc, inputs, kwargs)

    def __array_function__(self, function: Function, _: Any, args: Any, kwargs: Any) -> Any:
        if function in _OF_THE_TYPE or function in _SHAPED_LIKE:
            args, kwargs = mapped(
                lambda x: x._array() if isinstance(x, Core) else x, (args, kwargs)
            )
            found = function(*args, **kwargs)
            if function in _OF_THE_TYPE:
                return found
            return new_tensor(Memory(np.asarray(found, order="C")))
        if function in _WRITERS and args:
            _store(args[0], apply_numpy(_written, (function, *args), kwargs))
            return None
        if args and isinstance(x := args[0], Shapes):
            if function in _VIEWS and x.ndim:
                return x._view(_called, (function, _frozen(args[1:]), _frozen([*kwargs.items()])))
            if function is np.reshape and len(args) == 2 and not kwargs:
                return x.reshape(args[1])
            if function is np.ravel and len(args) == 1 and not kwargs:
                return x.ravel()
        return _with_out(function, args, dict(kwargs))


_ARITHMETIC = (np.add, np.subtract, np.multiply, np.divide, np.power)


def _frozen(x: Any) -> Any:
    """A view is made again at each use, so what describes it must not change."""
    if isinstance(x, np.ndarray | Shapes):
        x = x.tolist()
    return tuple([_frozen(part) for part in x]) if isinstance(x, list | tuple) else x
