"""Masked arrays that carry a derivative.

Any other masked array is foreign, and NumPy works on it at run time. These count as foreign too,
so all that is done with one arrives here on its way to an opaque call. If there is no function for
it in `library.masked`, that call goes ahead on a real copy, and its result has no derivative.
"""

from __future__ import annotations

import copy
import operator
import sys
from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np

from wengert.capture import kinds, opaque, prelude
from wengert.errors import TraceError
from wengert.ir import Atom, current
from wengert.library.arithmetic import IN_PLACE
from wengert.library.masked import arithmetic, methods, parts
from wengert.library.masked.parts import Parts
from wengert.library.operands import as_array
from wengert.library.tracer import Unsupported, tracer
from wengert.library.values import Array, Method

if TYPE_CHECKING:
    from wengert.capture.evaluator import Evaluator


def _made_by(function: Any, shape: Any, dtype: Any = float) -> Parts:
    return parts.masked_array(tracer().call(function, [shape, dtype]))


def _on_data(function: Any, *operands: Any) -> Any:
    return function(*(x.data if isinstance(x, Parts) else x for x in operands))


_IN_MA: dict[str, Callable[..., Any]] = {
    "MaskedArray": parts.masked_array,
    "array": lambda data, dtype=None, **options: parts.masked_array(data, dtype=dtype, **options),
    "asarray": lambda a: parts.parts_of(a),
    "asanyarray": lambda a: parts.parts_of(a),
    "concatenate": parts.concatenate,
    "dot": methods.dot,
    "filled": parts.filled,
    "getdata": parts.data_of,
    "masked_invalid": parts.masked_invalid,
    "masked_where": parts.masked_where,
    "where": parts.where,
    "masked_all": lambda shape, dtype=float: parts.masked_array(
        tracer().call(np.zeros, [shape, dtype]), True
    ),
    **{name: partial(_made_by, getattr(np, name)) for name in ("empty", "ones", "zeros")},
    **arithmetic.FUNCTIONS,
}
_OTHERS: dict[Any, Callable[..., Any]] = {
    operator.getitem: parts.get_item,
    operator.setitem: parts.set_item,
    getattr: lambda a, name: methods.ATTRIBUTES[name](a),
    len: lambda a: len(a.data),
    float: lambda a: as_array(parts.finished(a.data.reshape(()), a.mask.reshape(()))).item(),
    copy.deepcopy: methods.METHODS["copy"],
    copy.copy: methods.METHODS["copy"],
    np.where: partial(_on_data, np.where),
    np.asanyarray: lambda a: parts.parts_of(a),
    np.asarray: lambda a, dtype=None: as_array(a.data, dtype),
    np.array: lambda a, dtype=None: as_array(a.data, dtype).copy("K"),
    **arithmetic.OPERATORS,
}
_MAY_SHARE = {"MaskedArray", "array", "asarray", "asanyarray", "filled", "getdata"}
_OUT_OF_SIGHT = {"harden_mask", "resize", "set_fill_value", "unshare_mask"}  # Changes to a copy.
_REFUSALS = (Unsupported, TypeError, ValueError, LookupError, AttributeError)


class Masked(kinds.Composite):
    def __init__(self, ev: Evaluator, found: Parts) -> None:
        self.ev, self.parts, self.python_type = ev, found, np.ma.MaskedArray

    @property
    def handle(self) -> Atom:  # type: ignore[override]
        """That of a real copy."""
        real: kinds.Foreign = opaque.call(self.ev, np.ma.copy, [self], {}, opaque.Nature.PURE)
        return real.handle

    def exported(self) -> tuple[Callable[..., Any], tuple[Any, ...]]:
        return _real, (self.parts.data, self.parts.mask, self.parts.fill)


def _real(data: Any, mask: Any, fill: Any) -> Any:
    return np.ma.MaskedArray(data, mask, fill_value=fill)


def is_masked(x: Any) -> bool:
    if "numpy.ma" not in sys.modules:
        return False
    return kinds.type_of(x) is np.ma.MaskedArray or x is np.ma.masked


def call_in_module(
    ev: Evaluator, function: Any, args: Sequence[Any], kwargs: dict[str, Any]
) -> Any:
    """A function of `numpy.ma`, or NotImplemented. Many are written in terms of those here."""
    if not str(getattr(function, "__module__", "")).startswith("numpy.ma"):
        return NotImplemented
    if getattr(function, "__name__", "") == "__call__":
        function, *args = args
    name = next((name for name in _IN_MA if getattr(np.ma, name) is function), None)
    if name is None:
        return NotImplemented
    is_foreign = bool(args) and is_masked(args[0]) and not isinstance(args[0], Masked)
    if not ev.differentiated or (is_foreign and name in _MAY_SHARE - {"asarray", "asanyarray"}):
        return NotImplemented
    ev.heap.pin_identity(function)
    return _apply(ev, _IN_MA[name], args, kwargs)


def call(ev: Evaluator, function: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    """An operator, ufunc, method or attribute, or NotImplemented."""
    if not any(map(is_masked, args)):
        return NotImplemented
    first = args[0]
    if not any(isinstance(x, Masked) for x in args):
        if not ev.differentiated or (is_masked(first) and _may_share(function, args)):
            return NotImplemented
    if (
        isinstance(first, Masked)
        and isinstance(function, Method)
        and function.__name__ in _OUT_OF_SIGHT
    ):
        _refuse(f"follow MaskedArray.{function.__name__}")
    if isinstance(first, Masked) and function in (setattr, delattr):
        return _assign(ev, *args)
    if isinstance(first, Masked) and function is iter:
        return ev.call(prelude.by_index, [first])
    if isinstance(first, Array) and function in (operator.getitem, operator.setitem):
        return _apply(ev, partial(_on_data, function), args, kwargs)
    is_change = function is operator.setitem or function in IN_PLACE
    rule: Callable[..., Any] | None
    if isinstance(function, Method):
        rule = methods.METHODS.get(function.__name__) if is_masked(first) else None
    elif isinstance(function, np.ufunc):
        rule = partial(arithmetic.plain_ufunc, function)
    else:
        rule = next((found for key, found in _OTHERS.items() if key is function), None)
    if rule is None or (is_change and not isinstance(first, Masked)):
        return NotImplemented
    return _apply(ev, rule, args, kwargs)


def _may_share(function: Any, args: Sequence[Any]) -> bool:
    """Whether the result may be a view, through which a foreign array could be written."""
    name = getattr(function, "__name__", "")
    if isinstance(function, Method):
        return name in (*methods.VIEWS, "filled")
    if function is getattr:
        return args[1] not in methods.OF_THE_DATA
    return name in ("getitem", *_MAY_SHARE)


def _assign(ev: Evaluator, thing: Masked, name: str, *value: Any) -> None:
    def set_mask(mask: Any) -> None:
        thing.parts.mask[...] = parts.data_of(mask)

    if name == "fill_value" and value and ev.region is None:
        thing.parts.fill = value[0]
    elif name != "mask" or _apply(ev, set_mask, value, {}) is NotImplemented:
        _refuse(f"set the attribute `{name}`")


def _refuse(action: str) -> NoReturn:
    cause = "wengert follows the data and the mask of a masked array, and nothing else"
    raise TraceError(f"cannot {action}", current.location, cause, "make a new one with np.ma.array")


def _apply(
    ev: Evaluator, rule: Callable[..., Any], args: Sequence[Any], kwargs: dict[str, Any]
) -> Any:
    given: dict[int, Any] = {}

    def read(x: Any) -> Any:
        if type(x) in (list, tuple):
            return type(x)(map(read, ev.heap.contents(x)))
        if not is_masked(x):
            return x
        given[id(ev.heap.keep(found := _parts_of(ev, x)))] = x
        return found

    try:
        found = rule(*map(read, args), **{key: read(x) for key, x in kwargs.items()})
    except TraceError:
        raise
    except _REFUSALS:
        return NotImplemented
    if isinstance(found, Parts):
        return given[id(found)] if id(found) in given else Masked(ev, found)
    return ev.wrapped(found)


def _parts_of(ev: Evaluator, x: Any) -> Parts:
    if isinstance(x, Masked):
        return x.parts
    if x is np.ma.masked:
        ev.heap.pin_identity(x)
        return Parts(as_array(0.0), as_array(True), is_constant=True)
    if id(x) in ev.heap.outside and id(x) not in ev.touched:
        fields = [ev.heap.permanent(x, name) for name in _FIELDS]
        ev.looked_into.add(id(x))
    else:
        fields = opaque.call(ev, _copied_fields, [x], {}, opaque.Nature.PURE, "numpy.ma")
    data, mask, is_hard, fill = fields
    if type(data) is not Array or is_hard:
        raise Unsupported("it has a hard mask, or holds no plain numbers")
    fill = None if fill is None else as_array(fill).copy()
    return Parts(data, np.broadcast_to(as_array(mask), data.shape), fill)


_FIELDS = ("data", "mask", "hardmask", "_fill_value")  # Reading `fill_value` would set it.


def _copied_fields(x: Any) -> tuple[Any, ...]:
    found = (getattr(x, name) for name in _FIELDS)
    return tuple(part.copy() if isinstance(part, np.ndarray) else part for part in found)
