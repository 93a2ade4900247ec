"""Library classes whose instances capture sees into, by way of rules rather than their Python."""

from collections.abc import Callable
from typing import Any

from wengert.ir import Atom
from wengert.library.registry import load_ready


class Family:
    """Traced instances are real objects, but need not have the fields that the class gives them."""

    base: Any
    mutators: frozenset[str] = frozenset()  # The methods that change an instance.

    def is_visible(self, cls: type) -> bool:
        """Whether an instance from outside keeps all its state in attributes and arrays."""
        raise NotImplementedError

    def attribute(self, thing: Any, name: str) -> Any:
        """Its value, or NotImplemented to look it up as Python does."""
        raise NotImplementedError

    def exported(self, thing: Any) -> tuple[Callable[..., Any], tuple[Any, ...]]:
        """A function that makes a real copy, and its traced arguments."""
        raise NotImplementedError

    def ufunc(self, ufunc: Any, *operands: Any) -> Any:
        """The result, or NotImplemented."""
        raise NotImplementedError

    def with_data(self, real: Any, change: Callable[[Any], Any]) -> Any:
        """Outside any capture: a real instance like this one, with `change` made to its values."""
        raise NotImplementedError

    def real_split(self, real: Any) -> tuple[Callable[[Any], Any], Any]:
        """Outside any capture: a function that makes an instance of a vector, and this one's."""
        raise NotImplementedError

    # For a derivative, an instance is one vector, and a `frame` that says what that stands for.

    def split(self, thing: Any) -> tuple[Any, Atom]:
        raise NotImplementedError

    def joined(self, frame: Any, vector: Atom, like: Any = None) -> Any:
        """With `like`, it is a copy of that instance with other values."""
        raise NotImplementedError

    def scattered(self, frame: Any, array: Atom, axis: int) -> Atom:
        """The array with the axes of a dense instance in place of the one along the vector."""
        raise NotImplementedError

    def aligned(self, frame: Any, direction: Any, role: str, batched: bool) -> Atom:
        """The vector of a direction, which may have another form."""
        raise NotImplementedError


FAMILIES: list[Family] = []


def family_of(cls: type) -> Family | None:
    if not hasattr(cls, "tocsr"):  # This is asked of everything, and must be quick.
        return None
    load_ready()
    return next((family for family in FAMILIES if issubclass(cls, family.base)), None)
