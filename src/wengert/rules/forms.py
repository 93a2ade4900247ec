"""The two forms of a rule: how each is called, and what it must return."""

from __future__ import annotations

import inspect
import types
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

from wengert.capture import kinds
from wengert.capture.opaque import label_of
from wengert.errors import Location, TraceError
from wengert.ir import current
from wengert.operators import trees
from wengert.operators.base import signature_of_call
from wengert.primitives.ruled import Use


class Thunk:
    """An entry of what a `pull` returns that is computed only if that derivative is needed."""

    def __init__(self, compute: Callable[[], Any]) -> None:
        if not callable(compute):
            raise TypeError("a Thunk takes a function of no arguments")
        self._compute = compute

    def __call__(self) -> Any:
        return self._compute()


_POSITIONAL = (inspect.Parameter.POSITIONAL_ONLY, inspect.Parameter.POSITIONAL_OR_KEYWORD)


@dataclass(frozen=True, eq=False)
class Rule(kinds.Constant):
    function: Any
    body: Any
    word: ClassVar[str]
    use: ClassVar[Use]
    extra: ClassVar[int]  # Parameters before those of the function.
    returns: ClassVar[str]

    @property
    def name(self) -> str:
        own = getattr(self.body, "__name__", "_")
        called = "" if own in ("_", "<lambda>") else f" {own}"
        return f"the {self.word}{called} of {label_of(self.function)}"

    @property
    def location(self) -> Location | None:
        if not isinstance(self.body, types.FunctionType):
            return current.location
        code = self.body.__code__
        return Location(code.co_filename, code.co_firstlineno, code.co_name)

    def error(self, cause: str, fix: str = "") -> TraceError:
        return TraceError(f"cannot use {self.name}", self.location, cause, fix)

    def arranged(
        self, args: Sequence[Any], kwargs: dict[str, Any], adopt: Callable[[Any, str], Any]
    ) -> tuple[Sequence[Any], dict[str, Any]]:
        """A call's arguments by position where they can be, with the defaults that it names."""
        own, theirs = signature_of_call(self.body), signature_of_call(self.function)
        count = sum(p.kind in _POSITIONAL for p in own.parameters.values()) - self.extra
        try:
            bound = theirs.bind(*args, **kwargs)
            for p in list(theirs.parameters.values())[: max(count, 0)]:
                if p.kind in _POSITIONAL and p.name not in bound.arguments:
                    bound.arguments[p.name] = adopt(p.default, p.name)
            args, kwargs = bound.args, bound.kwargs
            own.bind(*[None] * self.extra, *args, **kwargs)
        except TypeError as error:
            wanted = "the tangents and then " * self.extra + "the function's arguments"
            raise self.error(
                f"it does not fit the call ({error})", f"let it take {wanted}"
            ) from None
        return args, kwargs

    def pair(self, returned: Any, items: Callable[[Any], Sequence[Any]]) -> Sequence[Any]:
        if not isinstance(returned, tuple | list) or len(items(returned)) != 2:
            raise self.error(f"it returned {trees.describe(returned)}", f"return {self.returns}")
        return items(returned)


class ForwardRule(Rule):
    word, use, extra, returns = "frule", Use.PUSH, 1, "the pair (y, dy)"


class ReverseRule(Rule):
    word, use, extra, returns = "rrule", Use.PULL, 0, "the pair (y, pull)"

    def check_pull(self, pull: Any) -> None:
        if isinstance(pull, types.FunctionType):
            try:
                inspect.signature(pull, follow_wrapped=False).bind(None)
            except TypeError as error:
                fix = "let it take one cotangent, which is a tuple if the value is"
                raise self.error(f"its pull does not fit the call ({error})", fix) from None

    def entries(self, pulled: Any, count: int, items: Callable[[Any], Sequence[Any]]) -> Any:
        """What `pull` returned, checked to hold one entry for each argument."""
        is_sequence = isinstance(pulled, tuple | list)
        if not is_sequence or len(items(pulled)) != count:
            came = f"{len(items(pulled))} entries" if is_sequence else trees.describe(pulled)
            raise self.error(
                f"its pull returned {came}, and the call has {count} argument{'s' * (count != 1)}",
                "return a tuple with a value, None or a Thunk for each argument",
            )
        return items(pulled)
