"""A branch on a traced condition: both arms run from the same state, and are then merged."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence
from itertools import takewhile
from typing import TYPE_CHECKING, Any, NamedTuple

from wengert.capture import forms
from wengert.capture.bytecode import NULL
from wengert.capture.frames import DEAD, END_OF_TRIP, EXIT_CODE, Frame, Saved
from wengert.capture.iteration import Iteration
from wengert.capture.regions import CannotStage, Region, Site, Slot
from wengert.capture.slots import raw_get
from wengert.errors import TraceError
from wengert.ir import Atom, Block, Const, current
from wengert.library.values import Array
from wengert.library.views import Storage
from wengert.primitives.control import branch
from wengert.primitives.effects import Remedy, check

if TYPE_CHECKING:
    from wengert.capture.evaluator import Evaluator

Start = Callable[[], None]
_DEEPEST = 24  # Arms within arms. Early exits can double the code at each level.


class _Arm(NamedTuple):
    region: Region
    frame: Saved
    slots: dict[Slot, Any]
    storages: dict[Storage, Atom]


def fork(
    evaluator: Evaluator, frame: Frame, condition: Atom, starts: Sequence[Start], at: int, join: int
) -> None:
    """Go on from `starts[0]()` where the condition holds, and from `starts[1]()` where not."""
    site = Site(
        "branch", (frame.code, at, join, frame.trip and frame.trip.header), current.location
    )
    if not isinstance(condition, Const) and _may_stage(evaluator, frame, site):
        before = frame.save()
        try:
            _stage(evaluator, frame, site, condition, starts, join)
            return
        except forms.Mismatch as error:
            frame.restore(before)
            evaluator.hints.fail(site, str(error))
    if evaluator.hints.failed(site):
        evaluator.notes[site] = f"guarded: {evaluator.hints.failures[site][1]}"
    starts[0 if evaluator.decide(condition) else 1]()


def _may_stage(evaluator: Evaluator, frame: Frame, site: Site) -> bool:
    regions = evaluator.regions()
    if evaluator.hints.failed(site) or (evaluator.mode.stepwise and not regions):
        return False
    if evaluator.mode.guarded and not regions:
        return False
    # Meeting itself in its own arm would go on for ever, unless a loop has been staged between.
    recent = takewhile(lambda region: region.trips is None or region.frame is not frame, regions)
    return len(regions) < _DEEPEST and all(region.site != site for region in recent)


def end_trip(frame: Frame) -> None:
    """Replace the position at which a trip has ended by its exit code."""
    trip = frame.trip
    assert trip is not None
    if frame.position == END_OF_TRIP:
        return
    # A return from an inner loop leaves that loop's iterator on the stack, only to be popped.
    leftovers = frame.stack[trip.depth :]
    if len(frame.stack) < trip.depth or not all(
        x is NULL or isinstance(x, Iteration) for x in leftovers
    ):
        raise forms.Mismatch("it is left in the middle of an expression or a `with` block")
    del frame.stack[trip.depth :]
    if frame.position != trip.header:
        way_out = (frame.position, len(leftovers))
        if way_out not in trip.exits:
            trip.exits.append(way_out)
        frame.locals[EXIT_CODE] = trip.exits.index(way_out) + 1
    frame.forget_dead(frame.position)
    frame.position = END_OF_TRIP


def _stage(
    evaluator: Evaluator,
    frame: Frame,
    site: Site,
    condition: Atom,
    starts: Sequence[Start],
    join: int,
) -> None:
    before, arms = frame.save(), []
    evaluator.has_speculated = True
    for k, start in enumerate(starts):
        region = None
        try:
            with evaluator.attempt(site, frame, None) as region:
                start()
                evaluator.run(frame, join)
                if frame.trip and frame.trip.is_over(frame.position):
                    end_trip(frame)
                else:
                    frame.forget_dead(frame.position)
                slots = {slot: raw_get(slot.owner, slot.key) for slot in region.slots}
                arms.append(
                    _Arm(region, frame.save(), slots, {s: s.value for s in region.storages})
                )
        except CannotStage as signal:
            if signal.region is not region:
                raise
            raise forms.Mismatch(signal.reason) from None
        except TraceError as error:
            raise forms.Mismatch(f"in one arm, {error.problem}") from None
        except forms.Mismatch:
            raise
        except Exception as error:  # The arm becomes a way out of the program.
            frame.restore(before)
            check(
                condition if k else ~condition, Remedy.STEP, f"no {type(error).__name__} is raised"
            )
            starts[1 - k]()
            return
        frame.restore(before)
    _merge(evaluator, frame, site, condition, arms)
    evaluator.notes[site] = "kept as a branch"


def _merge(
    evaluator: Evaluator, frame: Frame, site: Site, condition: Atom, arms: list[_Arm]
) -> None:
    first, second = (arm.frame for arm in arms)
    if first.position != second.position or len(first.stack) != len(second.stack):
        raise forms.Mismatch("its arms do not meet again")
    values = {
        Slot(frame.locals, k): pair for k, pair in enumerate(zip(first.locals, second.locals))
    }
    values |= {Slot(frame.stack, k): pair for k, pair in enumerate(zip(first.stack, second.stack))}
    for slot in (*arms[0].slots, *arms[1].slots):
        old = raw_get(slot.owner, slot.key)
        values[slot] = (arms[0].slots.get(slot, old), arms[1].slots.get(slot, old))
    merged = {slot: _unify(evaluator, frame, slot, pair) for slot, pair in values.items()}
    leaves = [
        [leaf for slot, form in merged.items() for leaf in form.leaves(values[slot][k])]
        for k in (0, 1)
    ]
    forms.require_outer_extents(
        [form.type for form, _ in leaves[0] if form.type], [arm.region for arm in arms]
    )
    storages = list(dict.fromkeys([*arms[0].storages, *arms[1].storages]))

    for slot, form in merged.items():
        forms.freeze_records(evaluator, form, values[slot], site, [arm.region for arm in arms])

    blocks = [_closed(arm, its_leaves, storages) for arm, its_leaves in zip(arms, leaves)]
    results = branch(condition, *blocks)
    for storage, value in zip(storages, results[len(leaves[0]) :]):
        evaluator.before_write(storage)
        storage.value = value
    made = [form.leaf(y) for (form, _), y in zip(leaves[0], results)]
    _entangle_shared(evaluator, site, arms, leaves, made)
    frame.restore(first)
    remaining = iter(made)
    for slot, form in merged.items():
        set_slot(evaluator, frame, slot, value := form.build(remaining))
        forms.freeze_records(evaluator, form, [value], site)
    if evaluator.region is not None:
        evaluator.region.appends += arms[0].region.appends | arms[1].region.appends


def _unify(evaluator: Evaluator, frame: Frame, slot: Slot, values: Sequence[Any]) -> forms.Form:
    before = frame.locals[slot.key] if slot.owner is frame.locals else DEAD
    try:
        return forms.unify(evaluator, values, before)
    except forms.Mismatch as error:
        raise forms.Mismatch(f"{name_of(frame, slot)} {error}") from None


def name_of(frame: Frame, slot: Slot) -> str:
    if slot.owner is frame.locals:
        return f"`{[*frame.code.local_names, 'exit code', 'return'][slot.key]}`"
    return f"`{slot.key}`" if isinstance(slot.key, str) else "a value"


def set_slot(evaluator: Evaluator, frame: Frame, slot: Slot, value: Any) -> None:
    if slot.owner is frame.locals or slot.owner is frame.stack:
        slot.owner[slot.key] = value
    else:
        evaluator.heap.reassign(slot, value)


def _closed(arm: _Arm, leaves: list[tuple[forms.Form, Any]], storages: list[Storage]) -> Block:
    """An arm's block, whose results are read in the state in which the arm ended."""
    before = {storage: storage.value for storage in arm.storages}
    for storage, value in arm.storages.items():
        storage.value = value
    try:
        with arm.region.scope:
            results = [*(form.atom(value) for form, value in leaves), *(s.value for s in storages)]
    finally:
        for storage, value in before.items():
            storage.value = value
    return Block((), arm.region.scope.ops, results)


def _entangle_shared(
    evaluator: Evaluator,
    site: Site,
    arms: list[_Arm],
    leaves: list[list[tuple[forms.Form, Any]]],
    made: list[Any],
) -> None:
    for arm, its_leaves in zip(arms, leaves):
        arrays = [
            (value, new) for (_, value), new in zip(its_leaves, made) if isinstance(value, Array)
        ]
        uses = Counter(value.storage for value, _ in arrays)
        for value, new in arrays:
            if not forms.is_own(value, arm.region) or uses[value.storage] > 1:
                forms.entangle(evaluator, value.storage, site)
                forms.entangle(evaluator, new.storage, site)
            if not value.view.is_row_major and new.ndim > 1:
                new.storage.find_layout = value.view.layout
