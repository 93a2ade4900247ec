"""Values of the program so far, computed only when Python needs one."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from wengert.backends.choice import run_once
from wengert.capture.regions import CannotStage, Deferred
from wengert.ir import Atom, Block, Const, Effect, Op, Scope, Var, build, copy_ops, walk
from wengert.primitives.effects import Opaque
from wengert.transforms.simplify import simplify

if TYPE_CHECKING:
    from wengert.capture.session import Session

VARIES = "it needs a value that differs from trip to trip"


class NeedsPlaceholder(BaseException):
    """Python needs the value of a direction that a rule is being traced on, and it has none."""


class Values:
    def __init__(self, session: Session, root: Scope) -> None:
        self.session, self.root = session, root
        self.known: dict[Atom, Any] = {}
        self.done = 0  # The effects of this many operations of the root scope have happened.

    def of(self, x: Atom, reason: str = VARIES) -> Any:
        if isinstance(x, Const):
            return x.value
        assert isinstance(x, Var)
        for wanted in self._missing(x, reason):
            assert wanted.op is not None
            if wanted in self.known:
                continue
            if wanted.op.effect == Effect.WORLD:
                self.catch_up()
            else:
                self._run(wanted.op, [wanted] if wanted.op.blocks else wanted.op.results)
        return np.asarray(self.known[x], x.dtype)

    def _missing(self, x: Var, reason: str) -> list[Var]:
        """The unknown variables that `x` needs, each after those that it needs itself."""
        order, seen, params = [], set(), set()
        pending = [(x, False)]
        while pending:
            y, is_ready = pending.pop()
            if is_ready:
                order.append(y)
            elif y not in seen and y not in self.known:
                seen.add(y)
                if y.op is None:
                    params.add(y)
                else:
                    pending += [(y, True), *((z, False) for z in y.op.inputs())]
        if not params.isdisjoint(self.session.placeholders):
            raise NeedsPlaceholder
        for region in reversed(self.session.regions()):
            here = {op for op in region.scope.ops if op.effect == Effect.WORLD}
            if params & region.params or any(y.op in here for y in order):
                raise CannotStage(region, reason)
        assert not params
        return order

    def _run(self, op: Op, wanted: Any) -> None:
        if not op.blocks:
            with np.errstate(all="ignore"):
                values = op.primitive.evaluate_all(*map(self.of, op.operands))
        else:
            inputs = list(dict.fromkeys(op.inputs()))
            values = run_once(self._alone(op, inputs, wanted), [])
        self.known.update(zip(wanted, values))

    def _alone(self, op: Op, inputs: list[Var], wanted: list[Var]) -> Block:
        def body() -> list[Atom]:
            env: dict[Atom, Atom] = {x: Const(self.of(x)) for x in inputs}
            copy_ops([op], env)
            return [env[y] for y in wanted]

        return simplify(build([], body))

    def catch_up(self) -> None:
        """Bring about the effects so far, in order, with the checks that stand between them."""
        while self.done < len(self.root.ops):
            op = self.root.ops[self.done]
            if op.effect:
                if self.session.is_preparing and not is_harmless([op]):
                    raise Deferred
                for x in op.inputs():
                    self.of(x)
                self._run(op, op.results)
            self.done += 1

    def rewind(self, position: int) -> None:
        """Note that the operations from `position` on are about to be replaced."""
        if self.done > position:
            self.done = self.session.journal.position = 0


def is_harmless(ops: list[Op]) -> bool:
    """Whether these operations leave the world as it is."""
    calls = (inner.primitive for inner in walk(ops) if inner.effect == Effect.WORLD)
    return all(not isinstance(call, Opaque) or call.harmless for call in calls)
