"""Undoing small writes to large buffers, so that the reverse pass need not keep each state.

The forward pass saves only what a write overwrites. The reverse pass carries the buffer from its
last state back to its first, and reads from it whatever the adjoint needs.
"""

from collections.abc import Callable

from wengert.ir import Atom, Op, as_atom
from wengert.primitives.buffers import (
    ZERO,
    Gather,
    IndexedUpdate,
    Read,
    Scatter,
    WindowUpdate,
    Write,
)
from wengert.primitives.elementwise import identity
from wengert.primitives.structure import Reshape, Transpose, empty, reshape

_SMALLEST_BUFFER = 24  # Elements. A smaller one is as cheap to keep whole.
_LARGEST_SHARE = 4  # A write is undone if it changes at most one part in this many.


def is_worth_undoing(buffer: Atom) -> bool:
    return bool(buffer.shape) and buffer.type.estimated_size() >= _SMALLEST_BUFFER


def prepare_undo(op: Op) -> Callable[[Atom], Atom] | None:
    """Save what `op` is about to overwrite, and return the way from its result to its operand."""
    primitive = op.primitive
    if len(op.results) != 1 or not is_worth_undoing(op.result):
        return None
    if isinstance(primitive, Reshape):
        return lambda y: reshape(y, op.operands[0].shape)
    if isinstance(primitive, Transpose):
        return primitive.inverse
    if isinstance(primitive, WindowUpdate):
        return _undo_window(op, primitive)
    if isinstance(primitive, IndexedUpdate):
        x, values, *indices = op.operands
        if values.type.is_static and _is_small(values, x):
            old = Gather(primitive.axis)(x, *indices)
            return lambda y: Scatter(primitive.axis)(y, old, *indices)
    return None


def _is_small(part: Atom, whole: Atom) -> bool:
    return _LARGEST_SHARE * part.type.estimated_size() <= whole.type.estimated_size()


def _undo_window(op: Op, primitive: WindowUpdate) -> Callable[[Atom], Atom] | None:
    x, values, *starts = op.operands
    write, old = Write(primitive.steps), primitive.window(op, x)
    if values.type.is_static:
        return (lambda y: write(y, old, *starts)) if _is_small(values, x) else None
    # A window whose length changes is saved at the front of one that is as long as it can be.
    lengths = (n for n, step in zip(x.shape, primitive.steps) if step)
    room = empty([m if isinstance(m, int) else n for m, n in zip(values.shape, lengths)], x.dtype)
    if not _is_small(room, x):
        return None
    steps, corner = (1,) * values.ndim, [ZERO] * values.ndim
    saved = identity(Write(steps)(room, old, *corner))  # Or reading it would simplify to `old`.
    return lambda y: write(y, Read(steps)(saved, *corner, *map(as_atom, values.shape)), *starts)
