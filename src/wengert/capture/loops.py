"""Keeping a loop as a loop: its body is traced once, with a symbolic counter.

What differs between the start and the end of that trip must be carried. The trip is then undone
and traced again with parameters in those places, until nothing new changes.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial, reduce
from typing import TYPE_CHECKING, Any

from wengert.capture import branches, forms
from wengert.capture.bytecode import NULL
from wengert.capture.carried_arrays import CarriedArray, check_aliasing
from wengert.capture.carries import Carries
from wengert.capture.frames import DEAD, EXIT_CODE, Frame, Trip
from wengert.capture.iteration import Cursor, Iteration
from wengert.capture.regions import CannotStage, Region, Site
from wengert.errors import TraceError
from wengert.ir import (
    BOOL,
    INT,
    ArrayType,
    Atom,
    Block,
    Effect,
    Extent,
    Var,
    as_atom,
    current,
    emit,
    walk,
)
from wengert.library import integers
from wengert.library.operands import dynamic_atom
from wengert.library.values import Array
from wengert.primitives import elementwise as el
from wengert.primitives.control import UNBOUNDED, Loop
from wengert.primitives.effects import Remedy, check

if TYPE_CHECKING:
    from wengert.capture.evaluator import Evaluator

MOST_UNROLLED_TRIPS = 3  # A loop this short is simpler unrolled.
MOST_OPERATIONS = 1_000_000  # In one block of a program.
_MOST_PEELED = 2  # Trips that run by themselves first, in case only they differ (`prev = None`).
_MOST_PASSES = 10
_SAMPLED_TRIPS = 100


def _note_unrolled(evaluator: Evaluator, frame: Frame, site: Site, reason: str) -> None:
    if frame.is_users:  # A library's loops over its arguments would only hide the user's own.
        evaluator.notes.setdefault(site, f"unrolled: {reason}")


def try_for(
    evaluator: Evaluator, frame: Frame, header: int, iterator: Any, leave: Callable[[], None]
) -> bool:
    """Stage the rest of a `for` loop, if that can be done. `leave` ends it as exhausted."""
    site = Site("loop", (frame.code, header), current.location)
    trip = frame.visits[header] = frame.visits.get(header, -1) + 1
    if not _is_due(evaluator, frame, site, header, trip):
        _foresee_size(evaluator, frame, site, header, iterator)
        return False
    cursors = iterator.cursors() if isinstance(iterator, Iteration) else None
    if cursors is None:
        _note_unrolled(
            evaluator, frame, site, "it does not run over a range, an array or many numbers"
        )
        return False
    trips = reduce(
        lambda a, b: integers.clamp(a, None, b), (cursor.remaining for cursor in cursors)
    )
    is_uneven = getattr(iterator, "strict", False) and len({c.remaining for c in cursors}) > 1
    if is_uneven or (isinstance(trips, int) and trips <= MOST_UNROLLED_TRIPS):
        _note_unrolled(evaluator, frame, site, f"it has at most {MOST_UNROLLED_TRIPS} trips")
        return False
    for cursor in cursors:
        cursor.advancing(cursor)

    def begin(counter: Var) -> None:
        frame.stack.append(iterator.item(counter))
        frame.position = header + 1

    def exhausted() -> None:
        frame.visits.pop(header, None)
        leave()

    staging = _Staging(
        evaluator,
        frame,
        site,
        Trip(header, frame.code.loops[header], header + 1, len(frame.stack)),
        trips,
    )
    if not staging.run(begin):
        return False
    for cursor in cursors:
        _move_past(
            evaluator, site, cursor, trips if len(cursors) == 1 and not staging.trip.exits else None
        )
    staging.continue_after(exhausted)
    return True


def _move_past(evaluator: Evaluator, site: Site, cursor: Cursor, trips: Extent | None) -> None:
    if isinstance(trips, int):
        cursor.skip(trips)
    else:
        cursor.advancing = lambda _: evaluator.restart_without(
            site, "its iterator is used again after it"
        )


def try_while(evaluator: Evaluator, frame: Frame) -> bool:
    """Stage the rest of a `while` loop, once it has proved long or has a traced condition."""
    header = frame.position
    site = Site("loop", (frame.code, header), evaluator.locate(frame))
    trip = frame.visits[header] = frame.visits.get(header, -1) + 1
    in_arm = (
        evaluator.region is not None
        and evaluator.region.frame is frame
        and evaluator.region.trips is None
    )
    if not (in_arm or trip >= MOST_UNROLLED_TRIPS):
        return False
    if not _is_due(evaluator, frame, site, header, evaluator.hints.failed(site)):
        return False

    def begin(_: Var) -> None:
        frame.position = header
        evaluator.step(frame)

    staging = _Staging(
        evaluator,
        frame,
        site,
        Trip(header, frame.code.loops[header], header, len(frame.stack)),
        UNBOUNDED,
    )
    if not staging.run(begin):
        return False
    staging.continue_after(None)
    return True


def _foresee_size(
    evaluator: Evaluator, frame: Frame, site: Site, header: int, iterator: Any
) -> None:
    """Refuse early a loop that is being unrolled, if its first trips show that it is too long."""
    trip, size = frame.visits[header], len(current.scope.ops)
    if trip == _SAMPLED_TRIPS:
        frame.sizes[header] = size
    elif trip == 2 * _SAMPLED_TRIPS and not frame.code.can_end_early(header):
        cursors = (iterator.cursors() if isinstance(iterator, Iteration) else None) or []
        remaining = min((integers.bounds(cursor.remaining)[0] for cursor in cursors), default=0)
        per_trip = (size - frame.sizes.get(header, size)) / _SAMPLED_TRIPS
        _limit_size(evaluator, site, size + per_trip * remaining)


def _limit_size(evaluator: Evaluator, site: Site, operations: float) -> None:
    if operations > MOST_OPERATIONS:
        raise TraceError(
            f"this loop unrolls to more than {MOST_OPERATIONS:,} operations",
            site.location,
            cause=str(evaluator.notes.get(site, "it is followed one step at a time")),
            fix="change the loop so that it can be kept, or run fewer trips in one call",
        )


def _is_due(evaluator: Evaluator, frame: Frame, site: Site, header: int, trip: int) -> bool:
    failures = evaluator.hints.failed(site)
    _limit_size(evaluator, site, len(current.scope.ops))
    if failures > _MOST_PEELED:
        evaluator.notes[site] = f"unrolled: {evaluator.hints.failures[site][1]}"
    body = frame.code.loops.get(header)
    if body is None or (frame.consumer is None and frame.code.yields_within(body)):
        return False
    is_allowed = not evaluator.mode.unrolled or evaluator.region is not None
    return is_allowed and trip == failures <= _MOST_PEELED


def _only_reports(body: Block) -> bool:
    """Whether nothing reads what the calls to Python return, as with printing and logging."""
    ops = list(walk(body.ops))
    blocks = [body, *(block for op in ops for block in op.blocks)]
    read = {x for op in ops for x in op.operands} | {x for block in blocks for x in block.results}
    calls = (op for op in ops if op.effect == Effect.WORLD and not op.blocks)
    return all(read.isdisjoint(op.results) for op in calls)


class _Staging:
    def __init__(
        self, evaluator: Evaluator, frame: Frame, site: Site, trip: Trip, trips: Extent
    ) -> None:
        self.evaluator, self.frame, self.site, self.trip = evaluator, frame, site, trip
        self.trips = trips
        is_last_try = evaluator.hints.failed(site) == _MOST_PEELED
        self.carries = Carries(evaluator, frame, site, trip, trips, is_last_try)

    def run(self, begin: Callable[[Var], None]) -> bool:
        """Emit the loop, or else leave everything as it was and return False."""
        hints, position = self.evaluator.hints, self.frame.position
        self.frame.position = self.trip.header
        try:
            emit_loop = self._settle(begin)
        except forms.Mismatch as error:
            hints.fail(self.site, str(error))
            self.frame.position = position
            return False
        emit_loop()
        peeled = hints.failed(self.site)
        detail = f", after {peeled} trip(s) by themselves" if peeled else ""
        self.evaluator.notes[self.site] = f"kept as a loop{detail}"
        return True

    def _settle(self, begin: Callable[[Var], None]) -> Callable[[], None]:
        frame, region = self.frame, None
        before, outer_trip, visits = frame.save(), frame.trip, frame.visits
        for number in range(_MOST_PASSES):
            try:
                starts = [form.atom(value) for form, value in self.carries.first_leaves()]
                with self.evaluator.attempt(self.site, frame, self.trips) as region:
                    frame.trip, frame.visits = self.trip, {}
                    region.is_first_pass = number == 0
                    if emit_loop := self._pass(region, starts, begin):
                        return emit_loop
            except CannotStage as signal:
                if signal.region is not region:
                    raise
                raise forms.Mismatch(signal.reason) from None
            except forms.Mismatch:
                raise
            except Exception as error:  # If a real trip raises it too, unrolling will show that.
                raise forms.Mismatch(f"its body raised {type(error).__name__}") from None
            finally:
                frame.trip, frame.visits = outer_trip, visits
                frame.restore(before)
        raise forms.Mismatch("the types of its variables keep changing")

    def _pass(
        self, region: Region, starts: list[Atom], begin: Callable[[Var], None]
    ) -> Callable[[], None] | None:
        """Trace one trip. If nothing new changed, return the function that emits the loop."""
        frame, carries = self.frame, self.carries
        counter = Var(ArrayType((), INT))
        counter.bounds = (0, max(carries.most - 1, 0))
        params = [Var(x.type) for x in starts]
        contents = [Var(storage.type) for storage in carries.storages]
        region.params, region.collectors = {counter, *params, *contents}, carries.collectors

        locals_before, firsts = frame.locals.copy(), carries.first_leaves()
        placeholders = carries.values(params, counter)
        carries.assign(placeholders, list(contents), counter)
        frame.locals[EXIT_CODE] = 0
        arrays = [
            CarriedArray(k, start, placeholder, region)
            for k, ((_, start), placeholder) in enumerate(zip(firsts, placeholders))
            if isinstance(placeholder, Array)
        ]
        try:
            begin(counter)
            self.evaluator.run(frame)
            branches.end_trip(frame)
        finally:
            for array in reversed(arrays):
                array.stop_watching()
        if not carries.learn(region, locals_before):
            return None

        ends = carries.current_leaves()
        forms.require_outer_extents([param.type for param in params], [region])
        results = [p if end is DEAD else form.atom(end) for (form, end), p in zip(ends, params)]
        results += [storage.value for storage in carries.storages]
        trips = (carries.least, carries.most)
        if self.trip.exits:
            params.insert(0, Var(ArrayType((), BOOL)))
            results.insert(0, el.equal(dynamic_atom(frame.locals[EXIT_CODE]), 0))
            trips = (min(carries.least, 1), UNBOUNDED)
        values = [end for _, end in ends]
        correct = check_aliasing(self.evaluator, self.site, region, arrays, values, trips)
        body = Block([counter, *params, *contents], region.scope.ops, results)
        self._check_effects(body, is_outermost=region.parent is None)
        return partial(self._emit, region, body, starts, correct)

    def _check_effects(self, body: Block, is_outermost: bool) -> None:
        if self.trips == UNBOUNDED and not self.trip.exits:
            raise forms.Mismatch("nothing ends it")
        # Reverse mode runs such a loop twice: once to count its trips, or once to refill its tapes.
        # What only reports can be left out of the count, and an outermost loop is never refilled.
        is_computed = self.trip.exits or not isinstance(self.trips, int)
        if (
            body.effect == Effect.WORLD
            and is_computed
            and not (is_outermost and _only_reports(body))
        ):
            raise forms.Mismatch("it calls Python, and its number of trips is computed")

    def _emit(
        self, region: Region, body: Block, starts: list[Atom], correct: Callable[[list[Any]], None]
    ) -> None:
        carries, exits, trips = self.carries, bool(self.trip.exits), as_atom(self.trips)
        current.location = self.site.location
        if carries.needs_a_trip:
            check(trips > 0, Remedy.STEP, "a loop runs at least once")
        primitive = Loop(exits, carries.most if carries.most < UNBOUNDED else None)
        operands = [trips, *[el.TRUE] * exits, *starts, *(s.value for s in carries.storages)]
        finals = emit(primitive, operands, [body])[exits:]
        leaves = carries.values(finals, self.trips)
        correct(leaves)
        carries.assign(leaves, list(finals[len(starts) :]), self.trips)
        carries.finish_lists(region)

    def continue_after(self, exhausted: Callable[[], None] | None) -> None:
        """Branch on the exit code, to wherever the last trip was going."""
        frame, trip = self.frame, self.trip
        code, frame.locals[EXIT_CODE] = dynamic_atom(frame.locals[EXIT_CODE]), 0
        frame.visits.pop(trip.header, None)
        join = frame.code.join(trip.header, beyond=trip.body)

        def take(k: int) -> None:
            def this() -> None:
                frame.position, leftovers = trip.exits[k]
                frame.stack += [NULL] * leftovers

            if k == len(trip.exits):
                assert exhausted is not None
                exhausted()
            elif k == len(trip.exits) - 1 and exhausted is None:
                this()
            else:
                branches.fork(
                    self.evaluator,
                    frame,
                    el.equal(code, k + 1),
                    [this, lambda: take(k + 1)],
                    trip.exits[k][0],
                    join,
                )

        take(0)
