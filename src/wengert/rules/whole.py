"""The value of a function that has a rule: traced if it is plain arithmetic, or else called whole.

Tracing through pointers, processes and callbacks ties a program to one call. The rule makes that
needless, so such a function is one operation that Python runs. The function then sees the outside
world as it was before the call, and the program does not see what it changes. If the two prove to
share state in a way that would show, the function is traced after all.
"""

from __future__ import annotations

import types
import weakref
from collections.abc import Hashable, MutableMapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple, NoReturn

import numpy as np

from wengert.capture import attached, calls, kinds, variants
from wengert.capture.evaluator import Evaluator
from wengert.capture.hints import Hints
from wengert.capture.journal import Place
from wengert.capture.lazy import NeedsPlaceholder
from wengert.capture.opaque import label_of, refusal_for
from wengert.capture.regions import CannotStage, Deferred, Restart, Site
from wengert.errors import TraceError
from wengert.ir import Atom, Effect, Op, current
from wengert.library.families import family_of
from wengert.library.operands import fixed
from wengert.library.values import Array, Traced
from wengert.operators import trees
from wengert.primitives.effects import Check, Frozen, Opaque, Remedy
from wengert.primitives.structure import is_filled_with
from wengert.rules.lending import Lender
from wengert.rules.runner import Outcome, Runner, Sharing, take_back


@dataclass
class Notes:
    """What one capture has learned."""

    outcomes: dict[Hashable, Outcome] = field(default_factory=dict)  # By the arguments' types.
    # Weakly, since each holds its capture. The operations that need one keep it.
    sharing: MutableMapping[Any, Sharing] = field(default_factory=weakref.WeakValueDictionary)
    is_on_directions: bool = False
    ruled_calls: int = 0


_notes: weakref.WeakKeyDictionary[Evaluator, Notes] = weakref.WeakKeyDictionary()


def notes_of(ev: Evaluator) -> Notes:
    return _notes.setdefault(ev, Notes())


def is_in_solver(ev: Evaluator) -> bool:
    return any(region.site.kind == "callback" for region in ev.regions())


class Attempt:
    """Operations that the next capture may leave out. It must not replay their outcomes."""

    def __init__(self, ev: Evaluator) -> None:
        self.ev, self.start, self.count = ev, len(current.scope.ops), len(ev.journal.outcomes)

    def abandon(self) -> NoReturn:
        ev = self.ev
        if ev.region is None and len(ev.journal.outcomes) > self.count:
            ev.take_since(self.start)
            ev.values.catch_up()
            del ev.journal.outcomes[ev.journal.position :]
        raise Restart from None


def _is_lendable(ev: Evaluator, value: Any) -> bool:
    """Whether this is data, or from outside. A copy would not do for another object."""
    if hasattr(type(value), "__self__") and not ev.is_old(value):  # A bound method.
        return ev.is_old(value.__self__) or isinstance(value.__self__, types.ModuleType)
    if isinstance(value, (Traced, kinds.Foreign, *kinds.VALUES)) or family_of(type(value)):
        return True
    if ev.is_old(value) and type(value) not in (list, dict):
        return True
    parts = trees.children(ev, value)
    return parts is not None and all(_is_lendable(ev, part) for part in parts.values())


class Evaluation(NamedTuple):
    """One call of a function, for its value alone."""

    ev: Evaluator
    function: Any
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    is_helper: bool = False

    def value(self) -> Any:
        ev = self.ev
        if not _is_lendable(ev, (self.function, *self.args, *self.kwargs.values())):
            return self.traced()
        if ev.hints.escapes or ev.hints.failed(self.site("is traced")):
            return self.whole(only_replays=True) if self.was_made_whole() else self.traced()
        return self.whole() if ev.hints.failed(self.site("is whole")) else self.tried()

    def site(self, finding: str) -> Site:
        """Where the hints keep a finding. Programs are dropped by it too, when it is made."""
        place = finding, attached.key_of(self.function), id(self.ev.hints.original)
        self.ev.called.add(site := Site("function", place, None))
        return site

    @property
    def place(self) -> Place:
        return Place(current.location, f"all of {label_of(self.function)}")

    @property
    def is_unordered(self) -> bool:
        """Solvers and linear maps run when they please, and keep no journal."""
        return is_in_solver(self.ev) or notes_of(self.ev).is_on_directions

    def traced(self) -> Any:
        return calls.dispatch_plainly(self.ev, self.function, self.args, self.kwargs, False)

    def tried(self) -> Any:
        """Trace as if preparing, which stops short of the first effect that it would cause."""
        ev, attempt, count = self.ev, Attempt(self.ev), notes_of(self.ev).ruled_calls
        is_preparing, ev.is_preparing = ev.is_preparing, True
        try:
            value = self.traced()
            if not any(map(_pins_a_number, current.scope.ops[attempt.start :])):
                return value
        except (Deferred, CannotStage, TraceError):
            pass
        except NeedsPlaceholder:
            if not self.is_unordered:
                raise
        except Restart:
            if not ev.hints.escapes:
                raise
            ev.hints.escapes = False
        finally:
            ev.is_preparing = is_preparing
        # A helper that calls a function with a rule may be a rule itself, behind a decorator.
        is_traced = self.is_helper and notes_of(ev).ruled_calls > count
        _conclude(ev.hints, self.site("is traced" if is_traced else "is whole"))
        attempt.abandon()

    def was_made_whole(self) -> bool:
        """Whether an earlier program for this very call has run the function here, for good."""
        ev, place = self.ev, self.place
        if not any(entry.place == place for entry in ev.journal.outcomes):
            return False
        if ev.region:
            raise CannotStage(ev.region.outermost, f"{place.label} has run already")
        ev.values.catch_up()
        return ev.journal.has_done(place) and not take_back(ev.journal)

    def whole(self, only_replays: bool = False) -> Any:
        ev, lender = self.ev, Lender(self.ev.heap, copies_containers=True)
        given = self.function, self.args, tuple(self.kwargs.items())
        ev.before_touching(self.args)
        expression = lender.expression(given)
        arrays = "".join(f"{name}, " for _, name in lender.arrays)
        sharing = None if only_replays else self._sharing(lender.originals)
        runner = Runner(
            lender.finish(f"{expression}, ({arrays})"),
            lender.originals,
            sharing,
            None if self.is_unordered and not only_replays else self.place,
            may_return_objects=not (self.is_helper or self.is_unordered),
        )
        outcome, is_guess = self._example(runner, lender)
        claim = f"{label_of(self.function)} returns the same type and shape"
        remedy = Remedy.STEP if is_guess else Remedy.RETRACE
        runner.expect(outcome, Check(remedy, claim, current.location))
        form, written = outcome.form, [lender.arrays[k][0] for k in outcome.written]
        found = (*form.types, *(fixed(array.atom).type for array in written))
        effect = Effect.NONE if runner.place is None else Effect.WORLD
        label = label_of(self.function)
        primitive = Opaque(label, runner, found, refusal_for(label), effect, harmless=False)
        # The token stands for all that compiled code may remember of differentiated values.
        results = iter(primitive.results(*lender.atoms, ev.world_token()))
        if outcome.error:
            raise outcome.error
        value = form.build(ev, results)
        for array, contents in zip(written, results):
            array.assign(contents)
        return value

    def _sharing(self, originals: list[Any]) -> Sharing:
        ev, known = self.ev, notes_of(self.ev).sharing
        hints, site = ev.hints, self.site("is traced")
        key = (own := attached.key_of(self.function)), *map(id, originals)
        if (sharing := known.get(key)) is None:
            sharing = known[key] = Sharing(ev.heap, originals, lambda: _conclude(hints, site))
        # What one function leaves for another may be differentiated, and no rule covers it.
        others = [x for (function, *_), x in known.items() if function != own]
        if not self.is_helper and any(map(sharing.sees_changes_of, others)):
            sharing.fail()
        sharing.check()
        return sharing

    def _example(self, runner: Runner, lender: Lender) -> tuple[Outcome, bool]:
        """An outcome of the right type, and whether it is only a guess at this call's."""
        ev, known = self.ev, notes_of(self.ev).outcomes
        leaves = ev.leaves((self.args, self.kwargs))
        key = attached.key_of(self.function), *map(_type_of, leaves)
        is_guess = ev.region is not None or runner.place is None
        if is_guess and key in known:
            outcome = known[key]
        elif ev.region is not None and runner.place is not None:
            # The first trip of a loop then runs by itself, and shows the type.
            label = label_of(self.function)
            raise CannotStage(ev.region.outermost, f"the type of what {label} returns is unknown")
        elif ev.is_preparing:
            raise Deferred
        elif is_guess:
            outcome = runner.perform([_sample(ev, x) for x in lender.atoms])
        else:
            values = list(map(ev.values.of, lender.atoms))
            ev.values.catch_up()
            outcome = runner.outcome(values)
            ev.journal.position -= 1  # The operation that is about to be emitted will replay it.
        if runner.place is None and outcome.error:
            runner.give_up()
        if not outcome.error:
            known[key] = outcome
        return outcome, is_guess


def _conclude(hints: Hints, site: Site) -> None:
    """Programs that call one function in different ways cannot replay each other's journals."""
    hints.fail(site, "")
    hints.publish()
    variants.drop_callers_of(site)


def _pins_a_number(op: Op) -> bool:
    """As the key of a cache does. Such a program serves for one input alone."""
    return isinstance(op.primitive, Frozen) and is_filled_with(op.operands[1], True)


def _type_of(leaf: Any) -> Hashable:
    return leaf.atom.type if isinstance(leaf, Array) else kinds.type_of(leaf)


def _sample(ev: Evaluator, x: Atom) -> Any:
    """The value if it has one. Ones stand for a solver's unknowns, and for directions."""
    try:
        return ev.values.of(x)
    except (CannotStage, NeedsPlaceholder):
        if not (x.is_inexact and x.type.is_static):
            raise
        return np.ones(x.shape, x.dtype)
