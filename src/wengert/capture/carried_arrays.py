"""Arrays that a loop carries by reference, as in `old, new = new, old`.

The program carries their contents, each as if it were memory of its own. This module checks that
the function could not tell the difference, and arranges to take the loop back if it later could.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from wengert.capture import forms
from wengert.capture.regions import Region, Site
from wengert.library.values import Array

if TYPE_CHECKING:
    from wengert.capture.session import Session


class CarriedArray:
    def __init__(self, number: int, start: Any, placeholder: Array, region: Region) -> None:
        self.number = number  # Among all the carried leaves.
        self.start = start if isinstance(start, Array) else None
        self.storage = placeholder.storage
        self.param = self.storage.value
        self.start_was_read = False
        if self.start is not None:
            self.start.storage.settle()
            self._watched, self._on_read = self.start.storage, self.start.storage.on_read
            self._watched.on_read = self._note_read
            if not self.start.view.is_row_major and placeholder.ndim > 1:
                self.storage.find_layout = self.start.view.layout

    def _note_read(self) -> None:
        self.start_was_read = True
        if self._on_read:
            self._on_read()

    def stop_watching(self) -> None:
        if self.start is not None and self._watched.on_read is not None:
            self._watched.on_read = self._on_read


def check_aliasing(
    session: Session,
    site: Site,
    region: Region,
    arrays: Sequence[CarriedArray],
    ends: Sequence[Any],
    trips: tuple[int, int],
) -> Callable[[list[Any]], None]:
    """Raise Mismatch if the loop is unsound. The function returned corrects the loop's results.

    `trips` is the least and the greatest number of trips.
    """
    end_of = {a: ends[a.number] for a in arrays if isinstance(ends[a.number], Array)}
    by_storage = {a.storage: a for a in arrays}
    uses = Counter(end.storage for end in end_of.values())
    # Where each array's memory comes from at the next trip, if that is another carried array.
    source = {a: by_storage[end.storage] for a, end in end_of.items() if end.storage in by_storage}
    shared = {
        a for a, end in end_of.items() if not forms.is_own(end, region) or uses[end.storage] > 1
    }
    written = {a for a in arrays if a.storage.value is not a.param}
    for _ in arrays:
        shared |= {a for a, origin in source.items() if origin in shared}
        written |= {source[a] for a in written if a in source}
    if shared & written or any(end.storage in region.storages for end in end_of.values()):
        raise forms.Mismatch("it writes to an array that it also carries under another name")
    starts = Counter(a.start.storage for a in arrays if a.start is not None)
    rotating = _rotating(source, shared, starts) if trips[0] == trips[1] else {}
    for a in arrays:
        is_moved = a in written and a not in rotating
        if a.start is not None and (
            a.start.storage in region.storages or (is_moved and not _is_private(session, a, starts))
        ):
            raise forms.Mismatch("it carries and writes an array that has another name")

    def survivors(a: CarriedArray) -> list[CarriedArray]:
        """The arrays whose first memory `a` may still hold after the loop."""
        chain = [a]
        while chain[-1] in source and len(chain) <= 2 * len(arrays):
            chain.append(source[chain[-1]])
        return chain if len(chain) > 2 * len(arrays) else chain[trips[0] :]

    def settle(made: list[Any]) -> None:
        for a in arrays:
            final = made[a.number]
            if cycle := rotating.get(a):
                # Which array has ended up here is known, so it stays the object that it was.
                made[a.number] = original = cycle[trips[0] % len(cycle)]
                if a in written:
                    original.assign(final.atom)
                continue
            final.storage.find_layout = a.storage.find_layout
            others = [b.start for b in survivors(a) if b not in written and b.start is not None]
            if a in shared:
                others.append(end_of[a])
            for array in [final, *others] if others else []:
                forms.entangle(session, array.storage, site)
            if a.start is not None and (a in written or a.storage.on_write):
                forms.entangle(session, a.start.storage, site, read_too=a in written)

    return settle


def _rotating(
    source: dict[CarriedArray, CarriedArray], shared: set[CarriedArray], starts: Counter[Any]
) -> dict[CarriedArray, list[Array]]:
    """For names that only pass their arrays round: those that each holds after 0, 1, ... trips."""
    found = {}
    for a in source:
        cycle = [a]
        while cycle[-1] in source and source[cycle[-1]] not in cycle:
            cycle.append(source[cycle[-1]])
        arrays = [
            b.start
            for b in cycle
            if b.start is not None and starts[b.start.storage] == 1 and not b.start_was_read
            if b not in shared and b.start.writeable and not b.storage.on_write
        ]
        if source.get(cycle[-1]) is a and len(arrays) == len(cycle):
            found[a] = arrays
    return found


def _is_private(session: Session, array: CarriedArray, starts: Counter[Any]) -> bool:
    assert array.start is not None
    storage = array.start.storage
    is_outside = storage in session.heap.inputs.by_storage
    may_move = storage.region is session.region.parent if session.region else False
    return (
        may_move
        and not (is_outside or array.start_was_read or storage.on_write or starts[storage] > 1)
        and array.start.writeable
    )
