"""The memory order of results. It decides whether a later reshape is a view or a copy."""

import inspect
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from wengert.ir import Const
from wengert.library.operands import fixed_extent
from wengert.library.registry import RULES, Rule
from wengert.library.values import Array, Scalar, new_array
from wengert.library.views import Layout, Storage, typical


def order_letter(order: Any, default: str) -> str:
    """An `order` argument as C, F, A or K."""
    letter = default if order is None else str(order).upper()
    if letter not in ("C", "F", "A", "K"):
        raise ValueError("order must be one of 'C', 'F', 'A', or 'K'")
    return letter


def with_fixed_extents(a: Array) -> Array:
    """The same view with its run-time extents guarded, which makes its layout exact."""
    base = a.view.base
    if isinstance(base, Storage) and len(base.type.shape) > 1 and not base.type.is_static:
        base.guarded_shape = tuple(map(fixed_extent, base.type.shape))
    if all(isinstance(n, int) for n in a.extents):
        return a
    axes = tuple(axis._replace(length=fixed_extent(axis.length)) for axis in a.view.axes)
    return a.viewed(a.view._replace(axes=axes))


def copying(*functions: Any, always: bool = False) -> Callable[[Rule], Rule]:
    """Register a rule whose result is a new array, in the memory order that NumPy gives it.

    That order is found, if it ever matters, by calling NumPy on zeros. Row-major operands are
    taken to give a row-major result, unless NumPy must `always` be asked.
    """

    def register(rule: Rule) -> Rule:
        names = list(inspect.signature(rule).parameters)
        out_position = names.index("out") if "out" in names else None

        def run(function: Any, /, *args: Any, **kwargs: Any) -> Any:
            made = rule(*args, **kwargs)
            outs = [kwargs.get("out"), *(args[out_position:][:1] if out_position else ())]
            if not isinstance(made, Array) or any(made is out for out in outs):
                return made
            if made.ndim < 2 or (not always and _is_row_major([*args, *kwargs.values()])):
                return new_array(made.atom)
            return new_array(made.atom, partial(_ask_numpy, made, function, args, kwargs))

        RULES.update((function, partial(run, function)) for function in functions)
        return rule

    return register


def _is_row_major(x: Any) -> bool:
    if isinstance(x, list | tuple):
        return all(map(_is_row_major, x))
    return not isinstance(x, Array) or x.ndim < 2 or x.view.is_row_major


def _ask_numpy(made: Array, function: Any, args: Any, kwargs: dict[str, Any]) -> Layout:
    shape = typical(made.extents)
    try:
        with np.errstate(all="ignore"):
            model = function(*_stand_in(args), **{k: _stand_in(x) for k, x in kwargs.items()})
    except (ValueError, IndexError):  # Zeros do not do for every index or count.
        return np.empty(shape, made.dtype)
    return np.empty_like(model, made.dtype, shape=shape)


def _stand_in(x: Any) -> Any:
    """Zeros with the strides of `x`. Known integers stay, since they may be options."""
    if isinstance(x, list | tuple):
        return (list if isinstance(x, list) else tuple)(map(_stand_in, x))
    if isinstance(x, Scalar):
        return x.python_type(0)
    if not isinstance(x, Array):
        return x
    layout, known = x.view.layout(), x.storage.value
    if x.dtype.kind in "iub" and isinstance(known, Const) and known.shape == layout.shape:
        return known.value
    spans = [stride * max(n - 1, 0) for stride, n in zip(layout.strides, layout.shape)]
    memory = np.zeros(sum(map(abs, spans)) + x.dtype.itemsize, np.uint8)
    offset = -sum(span for span in spans if span < 0)
    return np.ndarray(layout.shape, x.dtype, memory, offset, layout.strides)
