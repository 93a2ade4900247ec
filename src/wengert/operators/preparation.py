"""`prepare` and `jit`: capture and compile ahead of the calls."""

from __future__ import annotations

import functools
import numbers
import sys
from collections.abc import Callable, Collection, Sequence
from typing import Any, Literal

from wengert.capture.builtins import handles
from wengert.capture.driver import Captures
from wengert.capture.evaluator import Evaluator
from wengert.errors import SignatureError
from wengert.operators import trees
from wengert.operators.base import (
    Captured,
    Operator,
    Recipe,
    constructs,
    innermost,
    signature_of_call,
)
from wengert.operators.engines.delegation import Untraced
from wengert.operators.outputs import fill
from wengert.operators.signatures import Fitting, Signature, signature_of
from wengert.transforms.tapes import DEFAULT_BUDGET

Backend = Literal["native", "numpy"]
_INTO = "<out>"  # A keyword that no function has.


def _read_in_full(ev: Evaluator, value: Any, within: tuple[int, ...] = ()) -> None:
    """Put guards on a whole argument, so that a call which passes them has the right signature."""
    record = ev.heap.outside.get(id(value))
    is_free = record and record.is_written and isinstance(value, list | dict)
    if not is_free and id(value) not in within:
        for part in (trees.children(ev, value) or {}).values():
            _read_in_full(ev, part, (*within, id(value)))


def _by_path(args: Sequence[Any], kwargs: dict[str, Any]) -> dict[str, Any]:
    return {f"args[{k}]": x for k, x in enumerate(args)} | kwargs


def _recipe_of(function: Any) -> Recipe:
    return function.recipe if isinstance(function, Operator) else Recipe()


class _Compiled(Captured):
    def __init__(self, function: Callable[..., Any], backend: Backend) -> None:
        if backend not in ("native", "numpy"):
            raise ValueError(f"backend must be 'native' or 'numpy', not {backend!r}")
        super().__init__(function)
        self.backend = backend
        self.__wrapped__ = function

    @functools.cached_property
    def _parameters(self) -> list[str]:
        """The names of the innermost function's parameters, as far as they can be found."""
        parameters = signature_of_call(innermost(self)).parameters.values()
        return [p.name for p in parameters if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]

    def _buffer_key(self, kwargs: dict[str, Any]) -> str | None:
        if _INTO in kwargs:
            return _INTO
        return "out" if "out" in kwargs and "out" not in self._parameters else None

    def __capture__(self, ev: Evaluator, /, *args: Any, **kwargs: Any) -> Any:
        key = self._buffer_key(kwargs)
        buffer = kwargs.pop(key) if key else None
        result = super().__capture__(ev, *args, **kwargs)
        return result if buffer is None else fill(ev, buffer, result, [*args, *kwargs.values()])

    def _run(
        self, captures: Captures, args: Sequence[Any], kwargs: dict[str, Any], stopped: Any
    ) -> Any:
        if not isinstance(self.function, Untraced):
            return captures.call(self, args, kwargs, stopped)
        key = self._buffer_key(kwargs)  # Another engine's work has nothing in it to compile.
        own = {name: x for name, x in kwargs.items() if name != key}
        result = self.function(*args, **own)
        if key is None or kwargs[key] is None:
            return result
        return _returning.into(kwargs[key], result, *args, *own.values())

    def into(self, buffer: Any, /, *args: Any, **kwargs: Any) -> Any:
        """Fill `buffer`, which is structured like the result, and return it."""
        if buffer is None:
            raise ValueError("into needs a buffer, not None")
        return self(*args, **kwargs, **{_INTO: buffer})


class Prepared(_Compiled):
    """A function compiled for one signature."""

    def __init__(
        self,
        function: Callable[..., Any],
        backend: Backend,
        signature: dict[str, Signature],
        memory: int,
        free: Collection[str] = (),
    ) -> None:
        super().__init__(function, backend)
        self.signature = signature
        self._captures = Captures(backend, is_prepared=True, touch=_read_in_full)
        self._captures.hints.memory = memory
        self._captures.written_paths.update(free)

    def _call_slowly(self, args: Sequence[Any], kwargs: dict[str, Any], stopped: Any) -> Any:
        fitting, key = Fitting(self._captures.written_paths), self._buffer_key(kwargs)
        if key and kwargs[key] is None:
            return self(*args, **{k: x for k, x in kwargs.items() if k != key})
        args, named = self._fitted(fitting, args, {k: x for k, x in kwargs.items() if k != key})
        result = self._run(self._captures, args, kwargs | named, stopped)
        fitting.require_no_lost_writes()
        return result

    def _fitted(
        self, fitting: Fitting, args: Sequence[Any], kwargs: dict[str, Any]
    ) -> tuple[list[Any], dict[str, Any]]:
        given = _by_path(args, kwargs)
        if given.keys() != self.signature.keys():
            raise SignatureError(
                f"the function was prepared for {_listed(self.signature)}, "
                f"and was called with {_listed(given)}"
            )
        names = [*map(self._name, range(len(args))), *(f"argument {key!r}" for key in kwargs)]
        fitted = [
            fitting.fit(x, self.signature[path], path, name)
            for (path, x), name in zip(given.items(), names)
        ]
        return fitted[: len(args)], dict(zip(kwargs, fitted[len(args) :]))

    def _name(self, position: int) -> str:
        names = self._parameters
        if names and _recipe_of(self.function).takes_direction:
            names = [names[0], "direction", *names[1:]]
        return f"argument {position}" + (f" ({names[position]})" if position < len(names) else "")

    def __reduce__(self) -> tuple[Any, ...]:
        learned = self._captures.hints.memory, self._captures.written_paths
        return Prepared, (self.function, self.backend, self.signature, *learned)


def _listed(paths: dict[str, Any]) -> str:
    keywords = [path for path in paths if not path.startswith("args[")]
    positional = f"{len(paths) - len(keywords)} positional argument(s)"
    return f"{positional} and the keywords {keywords}" if keywords else positional


class Jitted(_Compiled):
    """A function that is compiled for each signature that it is called with."""

    def __init__(self, function: Callable[..., Any], backend: Backend) -> None:
        super().__init__(function, backend)
        self.__module__ = getattr(function, "__module__", self.__module__)
        self._captures = Captures(backend, is_prepared=True)  # Those of the latest signature.
        self._by_signature: dict[Any, Captures] = {}
        self._free: set[str] = set()
        if self.__module__ == "__main__":
            from multiprocessing.reduction import ForkingPickler

            ForkingPickler.register(Jitted, _reduce_for_a_child)

    def _call_slowly(self, args: Sequence[Any], kwargs: dict[str, Any], stopped: Any) -> Any:
        def key() -> Any:
            given = _by_path(args, kwargs).items()
            return tuple((path, signature_of(x, path, self._free)) for path, x in given)

        captures = self._by_signature.get(key()) or Captures(self.backend, is_prepared=True)
        self._captures = captures
        try:
            return self._run(captures, args, kwargs, stopped)
        finally:  # Only now is it known which containers the function changes.
            self._free |= captures.written_paths
            self._by_signature.setdefault(key(), captures)

    def _global_name(self) -> str | None:
        """As a decorator, it has taken the name by which `pickle` would find the function."""
        name = getattr(self, "__qualname__", None) or ""
        return name if getattr(sys.modules.get(self.__module__), name, None) is self else None

    def __reduce__(self) -> str | tuple[Any, ...]:
        name = None if self.__module__ == "__main__" else self._global_name()
        return name or (Jitted, (self.function, self.backend))


def _reduce_for_a_child(jitted: Jitted) -> str | tuple[Any, ...]:
    """Unlike any other process, a child of `multiprocessing` has the same `__main__`."""
    return jitted._global_name() or jitted.__reduce__()


_returning = Jitted(lambda result, *arguments: result, "numpy")


def prepare(
    f: Callable[..., Any],
    /,
    *example: Any,
    kwargs: dict[str, Any] | None = None,
    backend: Backend = "native",
    memory: int = DEFAULT_BUDGET,
) -> Prepared:
    """`f`, traced and compiled for arguments shaped like `example` and `kwargs`.

    The result does what `f` would, effects included, whatever has changed since. Preparing itself
    has no effect. `backend="numpy"` runs the same program on NumPy. In reverse mode, a loop that
    would keep more than `memory` bytes keeps checkpoints instead, and runs twice.
    """
    if not isinstance(memory, numbers.Real) or not 0 <= float(memory) < 2**62:
        raise ValueError(f"memory must be a number of bytes, not {memory!r}")
    kwargs = dict(kwargs or {})
    signature = {path: signature_of(x, path) for path, x in _by_path(example, kwargs).items()}
    for k, path in enumerate(_by_path(example, {})):
        if k in _recipe_of(f).differentiated(len(example)):
            signature[path] = signature[path].differentiated()
    prepared = Prepared(f, backend, signature, int(memory))
    prepared._captures.prepare(prepared, *prepared._fitted(Fitting(()), example, kwargs))
    return prepared


@constructs
def jit(f: Callable[..., Any], /, *, backend: Backend = "native") -> Jitted:
    """`f`, prepared at the first call with each signature. It also decorates methods."""
    return Jitted(f, backend)


@handles(prepare)
def _prepare(
    ev: Evaluator,
    f: Any,
    /,
    *example: Any,
    kwargs: Any = None,
    backend: Any = "native",
    memory: Any = None,
) -> Any:
    return ev.heap.new_instance(Jitted(f, backend))  # Calls of it join the caller's program.
