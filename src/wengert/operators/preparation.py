"""`prepare` and `jit`: capture and compile ahead of the calls."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Sequence
from typing import Any, Literal

import numpy as np

from wengert.capture.builtins import handles
from wengert.capture.driver import Captures
from wengert.capture.evaluator import Evaluator
from wengert.errors import SignatureError
from wengert.operators import trees
from wengert.operators.base import Captured, constructs
from wengert.operators.signatures import Signature, conform, parts_of, signature_of

Backend = Literal["native", "numpy"]


def _read_in_full(ev: Evaluator, value: Any) -> None:
    """Put guards on a whole argument, so that a call which passes them has the right signature."""
    record = ev.heap.outside.get(id(value))
    if not (record and record.is_written and isinstance(value, list | dict)):
        for part in (trees.children(ev, value) or {}).values():
            _read_in_full(ev, part)


def _by_path(args: Sequence[Any], kwargs: dict[str, Any]) -> dict[str, Any]:
    return {f"args[{k}]": x for k, x in enumerate(args)} | kwargs


class _Compiled(Captured):
    def __init__(self, function: Callable[..., Any], backend: Backend) -> None:
        if backend not in ("native", "numpy"):
            raise ValueError(f"backend must be 'native' or 'numpy', not {backend!r}")
        super().__init__(function)
        self.backend = backend
        self._captures = self._new_captures()

    def _new_captures(self) -> Captures:
        return Captures(self.backend, is_prepared=True, touch=_read_in_full)

    @functools.cached_property
    def _parameters(self) -> list[str]:
        """The names of the innermost function's parameters, as far as they can be found."""
        function: Any = self
        while isinstance(function, Captured):
            function = getattr(function, "function", None)
        try:
            return list(inspect.signature(function).parameters)
        except (TypeError, ValueError):
            return []

    def _call_slowly(self, args: Sequence[Any], kwargs: dict[str, Any], stopped: Any) -> Any:
        if "out" in kwargs and "out" not in self._parameters:
            buffer = kwargs.pop("out")
            return self(*args, **kwargs) if buffer is None else self.into(buffer, *args, **kwargs)
        return self._dispatch(args, kwargs, stopped)

    def _dispatch(self, args: Sequence[Any], kwargs: dict[str, Any], stopped: Any) -> Any:
        raise NotImplementedError

    def into(self, buffer: Any, /, *args: Any, **kwargs: Any) -> Any:
        """Call the function, copy its result into `buffer`, which is structured like it, and return that."""
        pairs = _paired(buffer, self(*args, **kwargs), "out")
        inputs = _arrays_in((args, kwargs))
        if any(np.shares_memory(target, x) for target, _ in pairs for x in inputs):
            raise ValueError("out overlaps an argument")
        for target, value in pairs:
            target[...] = value
        return buffer


def _arrays_in(value: Any) -> list[Any]:
    if isinstance(value, np.ndarray):
        return [value]
    return [array for part in (parts_of(value) or {}).values() for array in _arrays_in(part)]


def _paired(buffer: Any, result: Any, name: str) -> list[tuple[Any, Any]]:
    parts, targets = parts_of(result), parts_of(buffer)
    if parts is not None:
        if targets is None or targets.keys() != parts.keys():
            raise ValueError(
                f"{name} must be structured like the result, {signature_of(result, '')}"
            )
        return [
            pair for key in parts for pair in _paired(targets[key], parts[key], f"{name}[{key!r}]")
        ]
    if result is None:
        return []
    value = np.asarray(result)
    if not (isinstance(buffer, np.ndarray) and buffer.flags.writeable) or (
        buffer.shape,
        buffer.dtype,
    ) != (value.shape, value.dtype):
        raise ValueError(
            f"{name} must be a writeable array of {value.dtype} with shape {value.shape}"
        )
    return [(buffer, value)]


class Prepared(_Compiled):
    """A function compiled for one signature."""

    def __init__(
        self, function: Callable[..., Any], backend: Backend, signature: dict[str, Signature]
    ) -> None:
        super().__init__(function, backend)
        self.signature = signature

    def _dispatch(self, args: Sequence[Any], kwargs: dict[str, Any], stopped: Any) -> Any:
        given, free = _by_path(args, kwargs), self._captures.written_paths
        if given.keys() != self.signature.keys():
            raise SignatureError(
                f"the function was prepared for {_listed(self.signature)}, and was called with {_listed(given)}"
            )
        fitted = [
            conform(x, self.signature[path], path, self._name(path, k), free)
            for k, (path, x) in enumerate(given.items())
        ]
        return self._captures.call(
            self, fitted[: len(args)], dict(zip(kwargs, fitted[len(args) :])), stopped
        )

    def _name(self, path: str, position: int) -> str:
        if not path.startswith("args["):
            return f"argument {path!r}"
        names = self._parameters
        if hasattr(getattr(self.function, "recipe", None), "batched"):
            names = [*names[:1], "direction", *names[1:]]
        return (
            f"argument {position} ({names[position]})"
            if position < len(names)
            else f"argument {position}"
        )

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickled, (
            self.function,
            self.backend,
            self.signature,
            self._captures.written_paths,
        )


def _unpickled(
    function: Any, backend: Backend, signature: dict[str, Signature], written: set[str]
) -> Prepared:
    prepared = Prepared(function, backend, signature)
    prepared._captures.written_paths = written
    return prepared


def _listed(paths: dict[str, Any]) -> str:
    keywords = [path for path in paths if not path.startswith("args[")]
    return (
        f"{len(paths) - len(keywords)} positional argument(s)"
        + f" and the keywords {keywords}" * bool(keywords)
    )


class Jitted(_Compiled):
    """A function that is compiled for each signature that it is called with."""

    def __init__(self, function: Callable[..., Any], backend: Backend) -> None:
        super().__init__(function, backend)
        self.__module__ = getattr(function, "__module__", self.__module__)
        self.__wrapped__ = function
        self._by_signature: dict[Any, Captures] = {}
        self._free: set[str] = set()

    def _dispatch(self, args: Sequence[Any], kwargs: dict[str, Any], stopped: Any) -> Any:
        def key() -> Any:
            return tuple(
                (path, signature_of(x, path, self._free))
                for path, x in _by_path(args, kwargs).items()
            )

        captures = self._captures = self._by_signature.get(key()) or self._new_captures()
        try:
            return captures.call(self, args, kwargs, stopped)
        finally:
            self._free |= captures.written_paths
            self._by_signature.setdefault(key(), captures)

    def __reduce__(self) -> tuple[Any, ...]:
        return Jitted, (self.function, self.backend)


def prepare(
    f: Callable[..., Any],
    /,
    *example: Any,
    kwargs: dict[str, Any] | None = None,
    backend: Backend = "native",
) -> Prepared:
    """`f`, traced and compiled for arguments shaped like `example` and `kwargs`.

    The result does what `f` would, effects included, whatever has changed since. Preparing itself
    has no effect. `backend="numpy"` runs the same program on NumPy.
    """
    kwargs = dict(kwargs or {})
    signature = {path: signature_of(x, path) for path, x in _by_path(example, kwargs).items()}
    prepared = Prepared(f, backend, signature)
    prepared._captures.prepare(prepared, example, kwargs)
    return prepared


@constructs
def jit(f: Callable[..., Any], /, *, backend: Backend = "native") -> Jitted:
    """`f`, prepared at the first call with each signature. It also decorates methods."""
    return Jitted(f, backend)


@handles(prepare)
def _prepare(
    ev: Evaluator, f: Any, /, *example: Any, kwargs: Any = None, backend: Any = "native"
) -> Any:
    return f  # Inside a capture it becomes part of the caller's program.
