"""The values that stand for numbers and arrays while a function is captured.

NumPy's functions and Python's operators work on them, by way of the registry. So a rule for one
function is ordinary NumPy code in terms of others.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np

from wengert.errors import TraceError
from wengert.ir import Atom, Const, Shape, Var, as_atom, current, emit
from wengert.library.registry import ATTRIBUTES, call
from wengert.library.tracer import tracer
from wengert.library.views import Derived, Layout, Storage, View, typical
from wengert.primitives import elementwise as el
from wengert.primitives.buffers import read_row
from wengert.primitives.effects import Frozen, Remedy, check
from wengert.primitives.reductions import all_of
from wengert.primitives.structure import reshape

PYTHON_TYPES: dict[str, type] = {"b": bool, "i": int, "u": int, "f": float, "c": complex}


def _forward(function: Any) -> Callable[..., Any]:
    return lambda *args: call(function, args, {})


def _both_ways(function: Any) -> tuple[Callable[..., Any], Callable[..., Any]]:
    return _forward(function), lambda self, other: call(function, (other, self), {})


class Traced:
    """A number or an array that the program computes."""

    __array_priority__ = 1000.0

    @property
    def atom(self) -> Atom:
        """The current value. Its shape may hold run-time extents."""
        raise NotImplementedError

    @property
    def extents(self) -> Shape:
        raise NotImplementedError

    @property
    def dtype(self) -> np.dtype[Any]:
        raise NotImplementedError

    @property
    def python_type(self) -> type:
        """What `type` gives in a plain call."""
        raise NotImplementedError

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape as plain integers: run-time extents are guarded."""
        return tuple(n if isinstance(n, int) else int(pin(n)) for n in self.extents)

    @property
    def ndim(self) -> int:
        return len(self.extents)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    __add__, __radd__ = _both_ways(operator.add)
    __sub__, __rsub__ = _both_ways(operator.sub)
    __mul__, __rmul__ = _both_ways(operator.mul)
    __matmul__, __rmatmul__ = _both_ways(operator.matmul)
    __truediv__, __rtruediv__ = _both_ways(operator.truediv)
    __floordiv__, __rfloordiv__ = _both_ways(operator.floordiv)
    __mod__, __rmod__ = _both_ways(operator.mod)
    __pow__, __rpow__ = _both_ways(operator.pow)
    __and__, __rand__ = _both_ways(operator.and_)
    __or__, __ror__ = _both_ways(operator.or_)
    __xor__, __rxor__ = _both_ways(operator.xor)
    __lt__, __gt__ = _forward(operator.lt), _forward(operator.gt)
    __le__, __ge__ = _forward(operator.le), _forward(operator.ge)
    __eq__, __ne__ = _forward(operator.eq), _forward(operator.ne)
    __neg__, __invert__ = _forward(operator.neg), _forward(operator.invert)
    __abs__, __getitem__ = _forward(abs), _forward(operator.getitem)

    def __bool__(self) -> bool:
        return tracer().decide(truth(self))

    def __index__(self) -> int:
        if self.ndim or self.dtype.kind not in "iub":
            raise TypeError(
                f"'{self.python_type.__name__}' object cannot be interpreted as an integer"
            )
        return int(concrete(self))

    def __float__(self) -> float:
        return float(concrete(self))

    def __hash__(self) -> int:
        return hash(concrete(self))

    def __array__(self, dtype: Any = None, copy: Any = None) -> Any:
        return np.array(concrete(self), dtype)

    def __array_function__(self, function: Any, _: Any, args: Any, kwargs: Any) -> Any:
        return call(function, args, kwargs)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *args: Any, **kwargs: Any) -> Any:
        if method == "__call__":
            return call(ufunc, args, kwargs)
        return call(getattr(np.ufunc, method), (ufunc, *args), kwargs)

    def __repr__(self) -> str:
        return f"<traced {self.python_type.__name__} {self.dtype}{list(self.extents)}>"

    def __getattr__(self, name: str) -> Any:
        return attribute_of(self, name)


def attribute_of(x: Traced, name: str) -> Any:
    """An attribute of NumPy's or Python's own class: a rule's result, or a bound method."""
    if name in ("real", "imag"):  # Every number has these, and asking its type may take a guard.
        return ATTRIBUTES[name](x)
    found = None if name.startswith("__array") else getattr(x.python_type, name, None)
    if found is None:
        kind = x.python_type
        prefix = "numpy." if kind.__module__ == "numpy" else ""
        raise AttributeError(f"'{prefix}{kind.__name__}' object has no attribute '{name}'")
    if name in ATTRIBUTES:
        return ATTRIBUTES[name](x)
    if not callable(found):
        return call(getattr, (x, name), {})
    return partial(Method(name), x)


class Method:
    """A method of arrays and numbers, unbound. Rules are registered under it."""

    def __init__(self, name: str) -> None:
        self.__name__ = name

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Method) and other.__name__ == self.__name__

    def __hash__(self) -> int:
        return hash(self.__name__)

    def __call__(self, x: Any, *args: Any, **kwargs: Any) -> Any:
        if isinstance(x, Traced):
            return call(self, (x, *args), kwargs)
        return getattr(x, self.__name__)(*args, **kwargs)


class Scalar(Traced):
    """A NumPy scalar, or with `python` a Python number, which yields in type promotion."""

    extents = ()

    def __init__(self, value: Atom, python: bool) -> None:
        self.value, self.python = value, python

    @property
    def atom(self) -> Atom:
        return self.value

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.value.dtype

    @property
    def python_type(self) -> type:
        return PYTHON_TYPES[self.dtype.kind] if self.python else self.dtype.type


class Entry(Scalar):
    """An entry of a vector that nothing writes to. It is read only if it is used by itself."""

    def __init__(self, storage: Storage, position: int, python: bool) -> None:
        self.storage, self.position, self.python = storage, position, python

    @property
    def value(self) -> Atom:  # type: ignore[override]
        return read_row(self.storage.get(), as_atom(self.position))

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.storage.type.dtype


class Array(Traced):
    python_type = np.ndarray

    def __init__(self, view: View, writeable: bool = True) -> None:
        self.view, self.writeable = view, writeable

    @property
    def atom(self) -> Atom:
        return self.view.get()

    @property
    def extents(self) -> Shape:
        return self.view.shape

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.view.base.type.dtype

    @property
    def storage(self) -> Storage:
        return self.view.storage

    def assign(self, value: Atom) -> None:
        """`self[...] = value`, for a value of this shape and dtype."""
        self.storage.settle()
        if not (self.writeable and self.storage.writeable):
            raise ValueError("assignment destination is read-only")
        self.view.set(value)

    def viewed(self, view: View) -> Array:
        return Array(view, self.writeable)

    def derived(
        self,
        read: Callable[[Atom], Atom],
        write: Callable[[Atom, Atom], Atom],
        relayout: Callable[[Layout], Layout],
        may_copy: bool = False,
    ) -> Array:
        base = Derived(self.view, read, write, relayout, may_copy)
        if not self.writeable and may_copy:
            self.storage.settle()
        return Array(View.of(base), self.writeable or base.copy is not None)

    def __setitem__(self, index: Any, value: Any) -> None:
        call(operator.setitem, (self, index, value), {})

    def __len__(self) -> int:
        if not self.ndim:
            raise TypeError("len() of unsized object")
        return self.shape[0]

    def __iter__(self) -> Iterator[Any]:
        return (self[i] for i in range(len(self)))

    __hash__ = None  # type: ignore[assignment]


def new_array(value: Atom, layout: Callable[[], Layout] | None = None) -> Array:
    array = Array(View.of(Storage(value, layout if value.ndim > 1 else None)))
    array.storage.owner = array
    return array


def new_scalar(value: Atom, python: bool = False) -> Any:
    """A traced scalar, or the plain number if it is known."""
    if isinstance(value, Const):
        return value.value.item() if python else value.value[()]
    return Scalar(value, python)


def result(value: Atom, like: Sequence[Any] = ()) -> Any:
    """A new array, or a scalar in place of one with no axes, as most of NumPy returns.

    Its axes lie in memory in the order of the arrays that it is `like`.
    """
    if not value.ndim:
        return new_scalar(value)
    models = [x.view for x in like if isinstance(x, Array) and x.ndim > 1]
    if value.ndim < 2 or all(view.is_row_major for view in models):
        return new_array(value)

    def layout() -> Layout:
        full = np.broadcast_to(np.zeros((), value.dtype), typical(value.shape))
        operands = [full, *(view.layout() for view in models)]
        flags = [["readonly"]] * len(operands) + [["writeonly", "allocate"]]
        dtypes = [*(x.dtype for x in operands), value.dtype]
        return np.nditer([*operands, None], ["zerosize_ok"], flags, dtypes).operands[-1]  # type: ignore[arg-type]

    return new_array(value, layout)


def truth(x: Traced) -> Atom:
    """`bool(x)`, as a scalar of the program."""
    if x.ndim and x.size != 1:
        bool(np.zeros(min(x.size, 2)))  # Raises NumPy's error.
    return el.convert(reshape(x.atom, ()), bool)


def pin(x: Atom) -> Any:
    """The value of `x` in this call, with a guard that it is the same in later ones."""
    if isinstance(x, Const):
        return x.value
    value = tracer().peek(x)
    x = reshape(x, tuple(int(pin(n)) if isinstance(n, Var) else n for n in x.shape))
    if x.dtype.kind != "b":
        error = TraceError(
            "cannot differentiate through a value that is used as a plain Python object",
            current.location,
            cause="it depends on the input, and here it becomes a key, a size or an option",
            fix="compute with it instead, or pass it through wg.stop_gradient first",
        )
        emit(Frozen(error), [x, el.TRUE])
    same = el.equal(x, Const(value))
    if x.is_inexact:
        same = same | (el.isnan(x) & el.isnan(Const(value)))
    check(
        all_of(same),
        Remedy.RETRACE,
        f"a value is {value}" if not x.shape else "an array's contents",
    )
    return value


def concrete(x: Any) -> Any:
    """`x` as plain Python and NumPy objects, guarded. It is an error to differentiate it then."""
    if isinstance(x, Scalar):
        return new_scalar(Const(pin(x.value)), x.python)
    if isinstance(x, Array):
        return pin(x.atom)
    if type(x) in (tuple, list):
        return type(x)(map(concrete, x))
    if isinstance(x, slice):
        return slice(concrete(x.start), concrete(x.stop), concrete(x.step))
    return x
