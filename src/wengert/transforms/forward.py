"""Forward mode: each operation is followed by its JVP."""

from collections.abc import Iterable, Sequence

import numpy as np

from wengert.errors import TraceError
from wengert.ir import ArrayType, Atom, Op, Scope, Var, append, walk
from wengert.primitives.effects import Frozen, Opaque, Underivable, fail_unless
from wengert.primitives.elementwise import stop_gradient
from wengert.primitives.ruled import Ruled, Use
from wengert.primitives.structure import is_filled_with
from wengert.transforms.companions import Companions
from wengert.transforms.dataflow import mark_dependents, mark_needed


def jvp(
    ops: Sequence[Op], seeds: dict[Atom, Atom], outputs: Sequence[Atom], use: Use = Use.ANY
) -> tuple[list[Op], list[Atom]]:
    """`ops` interleaved with their tangents, and the tangents of `outputs`."""
    tangents = _Tangents(mark_dependents(ops, set(seeds), _flow), seeds)
    tangents.use = use
    with Scope() as scope:
        tangents.run(ops)
        results = [tangents.or_zero(y) for y in outputs]
    if refused := [op for op in walk(scope.ops) if isinstance(op.primitive, Underivable)]:
        needed = mark_needed(scope.ops, set(results), effects=False)
        for op in refused:
            if op.result in needed:
                raise op.primitive.refusal  # type: ignore[attr-defined]
    return scope.ops, results


def _flow(op: Op, marked: set[Atom]) -> Iterable[Var]:
    # An integer or a handle is marked only if an opaque call made it from a differentiated value.
    # It may hold that value's bits, so all that is computed from it is tainted in turn.
    if op.primitive is stop_gradient or isinstance(op.primitive, Underivable):
        return ()
    if isinstance(op.primitive, Opaque) or any(
        x in marked and not x.is_inexact for x in op.operands
    ):
        return [y for y in op.results if y.dtype.kind != "b"]
    return [y for y in op.results if y.is_inexact and op.primitive.differentiable]


class _Tangents(Companions):
    use: Use
    refusal: TraceError  # That of the latest opaque call.

    def companion_type(self, x: Atom) -> ArrayType:
        return x.type if x.is_inexact else ArrayType((), np.dtype(float))

    def visit(self, op: Op, companions: Sequence[Atom | None]) -> None:
        append(op)
        primitive = op.primitive
        if isinstance(primitive, Frozen):
            if companions[0] is not None:
                if is_filled_with(op.operands[1], True):
                    raise primitive.error
                fail_unless(~op.operands[1], primitive.error.problem, primitive.error)
            return
        results = [y for y in op.results if y in self.marked]
        tainted = [t for x, t in zip(op.operands, companions) if t and not x.is_inexact]
        if isinstance(primitive, Ruled):
            self._note(op, primitive.tangents(op, companions, self.use))
        elif results and (tainted or isinstance(primitive, Opaque)):
            self._refuse(op, results, [t for t in companions if t], tainted)
        elif results:
            self._note(op, primitive.jvp_all(op, *companions))

    def _note(self, op: Op, tangents: Sequence[Atom | None]) -> None:
        self.of.update((y, t) for y, t in zip(op.results, tangents) if t is not None)

    def _refuse(self, op: Op, results: list[Var], given: list[Atom], tainted: list[Atom]) -> None:
        if isinstance(op.primitive, Opaque):
            self.refusal = op.primitive.refusal
        elif isinstance(source := tainted[0], Var) and source.op is not None:
            self.refusal = getattr(source.op.primitive, "refusal", self.refusal)
        for y in results:
            self.of[y] = Underivable(self.companion_type(y), self.refusal)(*given)
