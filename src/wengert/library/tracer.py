"""What the library needs from the capture that is running."""

import threading
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NoReturn, Protocol

import numpy as np
from numpy.typing import NDArray

from wengert.ir import Atom


class Unsupported(Exception):
    """A rule does not cover these arguments. The real function runs instead, as compiled code."""


class Constant:
    """The base of wengert's own immutable objects."""


def type_of(thing: Any) -> type:
    """What `type` would give in a plain call."""
    kind = type(thing)
    is_stand_in = kind.__module__.startswith("wengert.") and not isinstance(thing, type)
    return getattr(thing, "python_type", kind) if is_stand_in else kind


class Tracer(Protocol):
    region: Any  # The innermost loop or branch that is being staged.
    swapped: set[Any]  # The dtypes of arrays that would have the other byte order in a plain call.

    def peek(self, x: Atom) -> NDArray[Any]:
        """The value in this call. What is concluded from it must be guarded."""

    def decide(self, condition: Atom) -> bool:
        """The value of a boolean scalar, guarded."""

    def constant(self, x: Atom) -> NDArray[Any]:
        """The value of an array of integers or booleans, guarded."""

    def room(self, place: Hashable, guess: int) -> int:
        """How many entries to make room for here: the guess, unless that has proved too few."""

    def needs_room(self, place: Hashable, ok: Atom, more: int) -> None:
        """Unless `ok`, the call is captured again with room for `more`."""

    def holds(
        self,
        ok: Atom,
        claim: str,
        error: Callable[..., object] | None = None,
        witnesses: Sequence[Atom] = (),
    ) -> bool:
        """Whether Python's own precondition is met. True, with a check, unless it has failed.

        `error(*witnesses)` raises what Python raises if it is not.
        """

    def is_active(self, x: Atom) -> bool:
        """False if no derivative that is being taken can depend on `x`."""

    def restart_without(self, site: Any, reason: str) -> NoReturn:
        """Capture again, without staging the loop or branch at this site."""

    def before_write(self, storage: Any) -> None: ...

    def depends_on_layout(self, storage: Any) -> None: ...

    def depends_on_scalar_types(self) -> None:
        """Note that it matters whether a number is an int, a float or a NumPy scalar."""

    def call(self, function: Any, args: Sequence[Any], kwargs: dict[str, Any] | None = None) -> Any:
        """Call a function as the user's code would: Python is interpreted, and its loops kept."""

    def field(self, thing: Any, name: str) -> Any:
        """An attribute of one of SciPy's objects, guarded if the object is from outside."""

    def fields(self, thing: Any) -> Callable[[str], Any] | None:
        """Reads the object's own `__dict__`, with None for what it lacks. None if it is foreign."""

    def set_fields(self, thing: Any, fields: dict[str, Any]) -> None:
        """Writes to it. None deletes."""

    def is_old(self, thing: Any) -> bool:
        """Whether an object is from outside."""

    def pin_identity(self, thing: Any) -> None: ...

    def new_object(self, cls: type, /, **fields: Any) -> Any:
        """An instance with these attributes, which may be traced. No `__init__` runs."""

    def without_rule(
        self, function: Any, args: Sequence[Any], kwargs: dict[str, Any], reason: str
    ) -> Any: ...


class _Active(threading.local):
    tracer: Tracer | None = None


active = _Active()


def in_native_order(dtype: np.dtype[Any]) -> np.dtype[Any]:
    """Traced arrays have no other, so from now on their bytes may not be a plain call's."""
    found = dtype.newbyteorder("=")
    if not dtype.isnative and active.tracer is not None:
        active.tracer.swapped.add(found)
    return found


def tracer() -> Tracer:
    if active.tracer is None:
        raise RuntimeError("a traced value was used after its trace had ended")
    return active.tracer
