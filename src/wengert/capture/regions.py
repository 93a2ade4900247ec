"""Attempts to stage a loop or a branch, and the ways to back out of one.

The signals derive from BaseException, so that the `except Exception` of traced code misses them.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Hashable, Iterator
from typing import Any, NamedTuple

from wengert.errors import Location
from wengert.ir import ArrayType, Atom, Extent, Scope
from wengert.library.views import Storage


class Site(NamedTuple):
    """A loop or branch in the code, as reached from one line of the user's."""

    kind: str
    place: Hashable
    location: Location | None


class CannotStage(BaseException):
    """This region cannot be one piece of program. It is undone, and unrolled or guarded."""

    def __init__(self, region: Region, reason: str) -> None:
        self.region, self.reason = region, reason


class Restart(BaseException):
    """The hints have changed, so the capture must begin again."""


class Deferred(BaseException):
    """Preparing cannot go on without causing an effect. The first call will finish it."""


class Slot:
    """One place in a list, a dict, a cell or an object."""

    __slots__ = ("key", "owner")

    def __init__(self, owner: Any, key: Any) -> None:
        self.owner, self.key = owner, key

    def __hash__(self) -> int:
        return hash((id(self.owner), self.key))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Slot) and self.owner is other.owner and self.key == other.key


def shares_integers(type: ArrayType) -> bool:
    """Capture shares what may become an extent, so that equal lengths are one variable."""
    return type.dtype.kind in "ib"


class Region:
    """One pass over a loop's body or a branch's arm, and what it changed of older state."""

    def __init__(
        self, site: Site, parent: Region | None, frame: object, trips: Extent | None
    ) -> None:
        self.site, self.parent, self.frame = site, parent, frame
        self.trips = trips  # None for an arm.
        self.scope = Scope(shares_integers)
        self.params: set[Atom] = set()
        self.choose: Callable[[Atom], bool] | None = None  # Set if every path will be traced.
        self.slots: dict[Slot, Any] = {}  # What each held before.
        self.storages: dict[Storage, Atom] = {}
        self.born: dict[int, object] = {}
        self.containers_read: set[int] = set()
        self.ends_read: dict[int, int] = {}  # How far back from its end each list was indexed.
        self.is_first_pass = self.needs_another_pass = False
        self.collectors: dict[int, Any] | None = None  # A loop's, by the id of their list.
        self.appends: Counter[Any] = Counter()  # The most items that one pass gives each collector.

    def chain(self) -> Iterator[Region]:
        """This region and those around it, innermost first."""
        region: Region | None = self
        while region is not None:
            yield region
            region = region.parent

    @property
    def outermost(self) -> Region:
        return list(self.chain())[-1]

    def younger_than(self, thing: object) -> Region | None:
        """The outermost region that began after `thing` was made, if any did."""
        found = None
        for region in self.chain():
            if id(thing) in region.born:
                break
            found = region
        return found
