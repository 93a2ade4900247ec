"""Catching a memoised function, whose derivative at a remembered point would be silently zero.

If a branch compares a differentiated value with one that is stored outside, and they are equal,
the stored result has lost its dependence on the input.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

from wengert.errors import TraceError
from wengert.ir import Atom, Op, Var, current, emit
from wengert.primitives import elementwise as el
from wengert.primitives.buffers import Read
from wengert.primitives.effects import Frozen, Opaque
from wengert.primitives.reductions import all_of
from wengert.primitives.structure import Broadcast, Reshape

if TYPE_CHECKING:
    from wengert.capture.session import Session

_FURTHEST = 16  # Operations between the comparison and the branch.


def forbid_recall(session: Session, condition: Atom) -> None:
    state = session.heap.inputs.state
    for op in _comparisons(condition) if state else ():
        for x, other in (op.operands, op.operands[::-1]):
            stored = _origin(other)
            if stored not in state or not x.is_inexact:
                continue
            # A distance to something stored is common, and suspect only if this code stores it.
            if op.primitive is not el.subtract or session.assigns(state[stored]):
                emit(Frozen(_refusal()), [x, all_of(el.equal(x, other))])


def forbid_rounded_key(parts: Iterable[Atom]) -> None:
    """These make up a key that was found in a cache. Rounding has hidden their derivative."""
    for op in _sources(parts):
        if op.primitive is el.rint:
            emit(Frozen(_refusal()), [op.operands[0], el.TRUE])
        elif isinstance(op.primitive, Opaque) and op.primitive.label == "round":
            for x in op.operands:
                if isinstance(x, Var) and x.op and x.op.primitive is el.stop_gradient:
                    emit(Frozen(_refusal()), [x.op.operands[0], el.TRUE])


def _refusal() -> TraceError:
    return TraceError(
        "cannot differentiate a memoised function at the point that it has stored",
        current.location,
        cause="it has tested the input against a stored value and found it equal, "
        "so its result may be a stored number, with a derivative of zero",
        fix="differentiate the function under the cache, or clear the cache first",
    )


def _comparisons(condition: Atom) -> Iterator[Op]:
    tests = (el.equal, el.not_equal, el.subtract)
    return (op for op in _sources([condition]) if op.primitive in tests)


def _sources(values: Iterable[Atom]) -> Iterator[Op]:
    level, seen = list(values), set()
    for _ in range(_FURTHEST):
        ops = [
            x.op
            for x in level
            if isinstance(x, Var) and x.op and x.op not in seen and not x.op.blocks
        ]
        seen.update(ops)
        yield from ops
        level = [x for op in ops if op.primitive is not el.identity for x in op.operands]


def _origin(x: Atom) -> Atom:
    while (
        isinstance(x, Var)
        and x.op
        and isinstance(x.op.primitive, Broadcast | Reshape | Read | el.Convert)
    ):
        x = x.op.operands[0]
    return x
