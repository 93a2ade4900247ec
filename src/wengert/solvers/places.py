"""The arrays and variables outside a callback that it writes to."""

from typing import NamedTuple

from wengert.capture import kinds
from wengert.capture.evaluator import Evaluator
from wengert.capture.regions import Region, Slot
from wengert.capture.slots import raw_get
from wengert.ir import ArrayType, Atom
from wengert.library.operands import atom, is_python_number
from wengert.library.tracer import Unsupported
from wengert.library.values import Array, Scalar, new_array, new_scalar
from wengert.library.views import Storage


class Place(NamedTuple):
    """The memory of an array, or a variable or attribute that holds a number or an array."""

    holder: Storage | Slot
    type: ArrayType
    is_python: bool = False
    is_array: bool = False

    def assign(self, ev: Evaluator, value: Atom) -> None:
        if isinstance(self.holder, Storage):
            self.holder.set(value)
        elif self.is_array:
            ev.heap.reassign(self.holder, new_array(value))
        else:
            ev.heap.reassign(self.holder, new_scalar(value, self.is_python))


def written_places(region: Region) -> dict[Place, Atom]:
    """What a region has changed of older state so far, with the new contents."""
    found = {Place(storage, storage.type): storage.value for storage in region.storages}
    for slot, before in region.slots.items():
        value = raw_get(slot.owner, slot.key)
        if isinstance(value, Scalar) or kinds.is_number(value):
            contents = atom(value)
            found[Place(slot, contents.type, is_python_number(value))] = contents
        elif isinstance(value, Array) and value.storage.region is region:
            found[Place(slot, value.atom.type, is_array=True)] = value.atom
        elif value is not before:
            raise Unsupported(
                "it stores something other than a number or a new array outside itself"
            )
    if not all(place.type.is_static for place in found):
        raise Unsupported("it writes to an outside array of a computed length")
    return found
