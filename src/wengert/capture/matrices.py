"""What NumPy and SciPy do with an `np.matrix`, which the rules for arrays know nothing of.

Operators, indexing and ufuncs are spelled out. Any other function may keep the class or drop it,
add an axis, or multiply matrices where it means entries, and releases differ. So the real function
is tried on made-up matrices and on the same numbers as arrays. If the numbers that come out agree,
the rule for arrays serves, and its result takes the class and shape that the matrices gave.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from wengert.capture import kinds
from wengert.ir import Const
from wengert.library import numpy_matrix, registry
from wengert.library.arithmetic import IN_PLACE, UFUNCS
from wengert.library.indexing import Flat
from wengert.library.numpy_matrix import NumpyMatrix, as_matrix, in_class, plain
from wengert.library.operands import as_array
from wengert.library.tracer import Unsupported
from wengert.library.values import Array, Method, Scalar, attribute_of, concrete
from wengert.warning_filters import quietly

if TYPE_CHECKING:
    from wengert.capture.evaluator import Evaluator

_PROPERTIES: dict[str, Callable[[Any], Any]] = {
    "A": plain,
    "A1": lambda m: plain(m).ravel(),
    "T": lambda m: as_matrix(plain(m).T),
    "H": lambda m: as_matrix(plain(m).T.conj()),
    "I": numpy_matrix.inverse,
}
_BLIND_TO_CLASS = (np.asarray, np.shape, np.ndim, np.size, len)
_VIEW = Method("view")


def attribute(m: Any, name: str) -> Any:
    if name in _PROPERTIES:
        return _PROPERTIES[name](m)
    if name.startswith("get") and name[3:] in _PROPERTIES:
        return functools.partial(getattr, m, name[3:])
    if name == "flat":
        return Flat(m)
    if name in ("real", "imag", "mT"):
        return as_matrix(attribute_of(plain(m), name))
    return attribute_of(m, name)


def call(ev: Evaluator, function: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    """`registry.call`, for arguments that may hold matrices."""
    if type(function) is Method and function == _VIEW:
        given = (*args[1:], *kwargs.values())
        if len(given) == 1 and given[0] is np.matrix and isinstance(args[0], Array):
            function, args, kwargs = np.asmatrix, [plain(args[0])], {}
    if not (_holds_matrix(args) or _holds_matrix(kwargs.values())) or _expects_them(function):
        return registry.call(function, args, kwargs)
    try:
        found = NotImplemented if kwargs else _spelled_out(ev, function, *args)
        return _by_trial(ev, function, args, kwargs) if found is NotImplemented else found
    except Unsupported as error:
        return ev.without_rule(function, args, kwargs, str(error))


def _holds_matrix(items: Any) -> bool:
    for x in items:
        kind = type(x)
        if kind is NumpyMatrix or (kind is Flat and type(x.source) is NumpyMatrix):
            return True
        if isinstance(x, list | tuple) and _holds_matrix(x):
            return True
    return False


def _expects_them(function: Any) -> bool:
    module = str(getattr(function, "__module__", ""))
    is_constructor = function is np.matrix or function is np.asmatrix
    return is_constructor or (
        module.startswith(("scipy.sparse", "wengert.")) and not isinstance(function, Method)
    )


def _mapped(change: Callable[[Any], Any], x: Any) -> Any:
    if isinstance(x, tuple):
        return kinds.with_items(x, [_mapped(change, item) for item in x])
    if type(x) is dict:
        return {key: _mapped(change, item) for key, item in x.items()}
    return [_mapped(change, item) for item in x] if type(x) is list else change(x)


def _spelled_out(ev: Evaluator, function: Any, *args: Any) -> Any:
    first, *rest = args
    is_matrix, arrays = isinstance(first, NumpyMatrix), _mapped(plain, args)
    if function is operator.getitem and is_matrix:
        return numpy_matrix.get_item(first, arrays[1])
    if function is operator.setitem and is_matrix:
        return numpy_matrix.set_item(first, *arrays[1:])
    if function is operator.getitem and _holds_matrix([first]):  # Its `flat`.
        found = first[arrays[1]]
        return as_matrix(found) if isinstance(found, Array) else found
    if function in (operator.getitem, operator.setitem, *_BLIND_TO_CLASS):
        return registry.call(function, arrays, {})
    if function in (operator.imul, operator.ipow) and is_matrix:
        plain(first)[...] = call(ev, IN_PLACE[function], args, {})
        return first
    if function in IN_PLACE and not isinstance(first, Array):
        return call(ev, IN_PLACE[function], args, {})
    if not any(isinstance(x, NumpyMatrix) for x in args):
        return NotImplemented
    if function is operator.mul:
        return numpy_matrix.product(*args)
    if function is operator.pow or function is pow:
        return numpy_matrix.power(first, *rest) if is_matrix and len(rest) == 1 else NotImplemented
    ufunc = UFUNCS.get(function, function)
    if not isinstance(ufunc, np.ufunc) or len(args) != ufunc.nin:
        return NotImplemented
    if ufunc.signature and ufunc is not np.matmul:
        return NotImplemented
    found = ev.wrapped(registry.call(function, arrays, {}))
    return _mapped(lambda x: as_matrix(x) if isinstance(x, Array) else x, found)


def _by_trial(ev: Evaluator, function: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    if function in registry.ALWAYS:
        raise Unsupported("it is given an np.matrix")
    trial = _Trial(ev, args[0] if args else None)
    given = [list(args), kwargs]
    model, written = trial.run(function, given, keeps_class=True)
    control, control_written = trial.run(function, given, keeps_class=False)
    if not _agree([model, [*written.values()]], [control, [*control_written.values()]]):
        raise Unsupported("it treats an np.matrix differently from an array")
    originals = {id(sample): trial.leaves[key] for key, sample in written.items()}
    arrays = {key: plain(leaf) for key, leaf in trial.leaves.items()}  # One may come twice.
    found = registry.call(function, *_mapped(lambda x: arrays.get(id(x), x), given))
    return _dressed(ev.wrapped(found), model, control, originals)


class _Trial:
    """Made-up arguments, with nothing special about their values."""

    def __init__(self, ev: Evaluator, receiver: Any) -> None:
        self.ev, self.receiver = ev, receiver
        self.leaves: dict[int, Array] = {}

    def run(self, function: Any, given: Any, keeps_class: bool) -> tuple[Any, dict[int, Any]]:
        """The result, and the arrays as the call has left them."""
        random, samples = np.random.default_rng(0), dict[int, Any]()

        def sample(x: Any) -> Any:
            if not isinstance(x, Array):
                return self._other(x)
            if isinstance(x, Flat):
                return sample(x.source).flat
            if id(x) not in samples:
                self.leaves[id(x)], made = x, _made_up(x, random)
                samples[id(x)] = made.view(x.python_type) if keeps_class else made
            return samples[id(x)]

        args, kwargs = _mapped(sample, given)
        try:
            with quietly():
                return function(*args, **kwargs), samples
        except Exception:
            raise Unsupported("it is given an np.matrix") from None

    def _other(self, x: Any) -> Any:
        if isinstance(x, Scalar):
            return x.python_type(0.75) if x.dtype.kind in "fc" else concrete(x)
        is_library_object = kinds.is_numerical(type(x)) and not kinds.hides_python(x)
        if self.ev.is_plain(x) or (x is self.receiver and is_library_object and self.ev.is_old(x)):
            return x
        raise Unsupported(f"it is given an np.matrix and a {kinds.type_of(x).__name__}")


def _made_up(x: Array, random: np.random.Generator) -> Any:
    """Positive, and if square then dominated by its diagonal, so that any factorisation exists."""
    shape, kind = x.shape, x.dtype.kind
    if kind not in "fc" and not isinstance(x, NumpyMatrix):  # It may hold positions or counts.
        return np.array(concrete(x) if kind != "b" or isinstance(x.atom, Const) else _coins(shape))
    if kind == "b":
        return _coins(shape)
    values: Any = random.uniform(0.1, 0.9, shape)
    if len(shape) == 2 and shape[0] == shape[1]:
        values = (values / max(1, shape[0]) + np.eye(shape[0])) / 2
    if kind == "c":
        values = values * np.exp(0.1j * random.uniform(size=shape))
    return np.array(values if kind in "fc" else 1 + 8 * values, x.dtype)


def _coins(shape: tuple[int, ...]) -> Any:
    return np.array(np.random.default_rng(1).uniform(size=shape) < 0.5)


def _agree(a: Any, b: Any) -> bool:
    """Whether two results hold the same numbers, in shapes that differ only by axes of one."""
    if isinstance(a, list | tuple):
        return type(a) is type(b) and len(a) == len(b) and all(map(_agree, a, b))
    if not all(kinds.is_numeric_array(x) or kinds.is_number(x) for x in (a, b)):
        return kinds.is_value(a) and type(a) is type(b) and bool(a == b)
    a, b = np.asarray(a).squeeze(), np.asarray(b).squeeze()
    if (a.shape, a.dtype) != (b.shape, b.dtype):
        return False
    rounding = 100 * np.finfo(a.dtype).eps if a.dtype.kind in "fc" else 0
    return bool(np.allclose(a, b, rounding, 0, equal_nan=True))


def _dressed(found: Any, model: Any, control: Any, originals: dict[int, Array]) -> Any:
    """The rule's result, changed as the model differs from the control."""
    if id(model) in originals:
        return originals[id(model)]
    if isinstance(model, list | tuple):
        parts = [_dressed(*each, originals) for each in zip(found, model, control, strict=True)]
        return parts if isinstance(model, list) else kinds.with_items(found, parts)
    if not (isinstance(model, np.ndarray) or isinstance(control, np.ndarray)):
        return found
    x = found if isinstance(found, Array) else as_array(found)
    if np.shape(model) != np.shape(control):
        if x.shape != np.shape(control):
            raise Unsupported("the shape of its result depends on the entries of an np.matrix")
        x = x.reshape(np.shape(model))
    return in_class(type(model), x) if isinstance(model, np.ndarray) else x[()]
