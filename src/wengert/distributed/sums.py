"""`sum_over`, and how a call of its result joins the caller's program."""

from __future__ import annotations

import inspect
import weakref
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NoReturn

import numpy as np
from distributed import Client

from wengert.capture.builtins import handles
from wengert.capture.driver import Captures
from wengert.capture.evaluator import Evaluator
from wengert.capture.lazy import NeedsPlaceholder
from wengert.capture.regions import CannotStage
from wengert.distributed import skeletons
from wengert.distributed.constants import guarded, is_constant
from wengert.distributed.pickling import StaysHere, digest, dumps
from wengert.distributed.placement import Placement
from wengert.distributed.primitive import Job, SumOver
from wengert.distributed.terms import Term, Value, WithGradient
from wengert.distributed.worker import Call, Outline, Outlining
from wengert.errors import TraceError
from wengert.ir import BOOL, ArrayType, Atom, current
from wengert.operators import trees
from wengert.operators.base import Captured, signature_of_call
from wengert.operators.engines.spaces import leaves_of, replaced
from wengert.primitives.effects import Check, Opaque, Remedy
from wengert.primitives.ruled import Use

_FUNCTION = "the function of sum_over"


class Total(Captured, StaysHere):
    """`(x, *args) -> sum(f(x, shard, *args) for shard in shards)`."""

    def __init__(self, function: Callable[..., Any], shards: Sequence[Any], client: Client) -> None:
        super().__init__(function)
        dumps(function, _FUNCTION)  # It fails before any shard is sent.
        self._captures = Captures("auto", is_prepared=False)
        self._placement = Placement(shards, client)
        self._outlines: dict[Any, Outline] = {}
        self._identity = object()  # A guard on `self` would keep it alive.

    @property
    def __signature__(self) -> inspect.Signature:
        own = signature_of_call(self.function)
        kept = [
            p for k, p in enumerate(own.parameters.values()) if k != 1 or p.kind == p.VAR_POSITIONAL
        ]
        return own.replace(parameters=kept)

    def __reduce__(self) -> NoReturn:
        raise TypeError("a function from sum_over belongs to its client, and cannot be pickled")

    def __capture__(self, ev: Evaluator, /, *args: Any, **kwargs: Any) -> Any:
        if not args:
            raise TypeError("a function from sum_over takes its first argument by position")
        source, prologue = ev.heap.outside[id(self)].source, ev.heap.prologue
        unless = f"{source.name}._identity is not {prologue.constant(self._identity)}"
        prologue.require(source, unless, "is the same sum")
        function = guarded(ev, self, _FUNCTION, "function")
        atoms, skeleton = skeletons.taken_apart(
            ev, (args, kwargs), lambda leaf, _: is_constant(ev, leaf), ""
        )
        call = Call(dumps(skeleton, "an argument"), None)
        outline = self._outline(ev, function, call, atoms)
        claim = "the function of sum_over returns the same types and shapes for every shard"
        job = Job(
            weakref.ref(self._placement),
            function,
            call._replace(results=outline.types),
            Check(Remedy.STEP if ev.region else Remedy.RETRACE, claim, current.location),
            self._outlines,
            None if outline.is_repeatable else _not_repeatable(),
        )
        primitive = SumOver(job, *_term_for(ev, atoms, outline.types))
        if ev.could_be_caught():
            _raise_now(ev, primitive, atoms)
        results = primitive.results(*atoms) if outline.types else ()
        return skeletons.filled(ev, outline.skeleton, list(map(ev.tainted, results)))

    def _outline(self, ev: Evaluator, function: bytes, call: Call, atoms: list[Atom]) -> Outline:
        key = digest(function), digest(call.arguments), *(x.type for x in atoms)
        if (found := self._outlines.get(key)) is None:
            task = Outlining(call, tuple(_sample(ev, x) for x in atoms))
            try:
                found = self._outlines[key] = _of_the_sum(self._placement.run(function, task))
            except Exception:
                if ev.region is not None:  # The samples may be to blame.
                    raise CannotStage(ev.region.outermost, "the type of a sum is unknown") from None
                _for_this_call_only(ev)
                raise
        return found


def _sample(ev: Evaluator, x: Atom) -> Any:
    """The value, or a stand-in where it has none yet: in a loop's body, or in a rule's map."""
    try:
        return np.array(ev.values.of(x), order="C")
    except (CannotStage, NeedsPlaceholder):
        return np.full(x.shape, x.is_inexact, x.dtype)


def _of_the_sum(outlines: Sequence[Outline]) -> Outline:
    """The terms have one structure and shape. Their dtypes are promoted, as `sum` would."""

    def structure(outline: Outline) -> Any:
        return replaced(outline.skeleton, lambda slot: slot and outline.types[slot.index].shape)

    first, slots = outlines[0], [list(filter(None, leaves_of(x.skeleton))) for x in outlines]
    for k, outline in enumerate(outlines):
        if repr(structure(outline)) != repr(structure(first)):
            raise ValueError(
                "the terms of sum_over must have one structure and shape, but shard 0 gives "
                f"{structure(first)} and shard {k} gives {structure(outline)}"
            )
    types, kept = list(first.types), {}
    for alike in zip(*slots):
        index = alike[0].index
        zeros = [np.zeros((), x.types[index].dtype) for x in outlines]
        total = sum(zero.item() if x.kind is float else zero for x, zero in zip(alike, zeros))
        types[index] = ArrayType(types[index].shape, np.result_type(total))
        kept[index] = next((x for x in alike if x.kind is not float), alike[0])
    skeleton = replaced(first.skeleton, lambda slot: slot and kept[slot.index])
    return Outline(skeleton, tuple(types), all(x.is_repeatable for x in outlines))


def _term_for(
    ev: Evaluator, atoms: list[Atom], types: tuple[ArrayType, ...]
) -> tuple[Term, tuple[ArrayType, ...]]:
    """Under reverse mode a real scalar brings its gradient along, which saves a round trip."""
    is_scalar = types and not types[0].shape and types[0].dtype.kind == "f"
    if is_scalar and ev.uses and ev.uses[-1] is not Use.PUSH:
        if by := tuple(k for k, x in enumerate(atoms) if x.is_inexact and ev.is_active(x)):
            return WithGradient(len(types), by), (*types, *(atoms[k].type for k in by))
    return Value(), types


def _not_repeatable() -> TraceError:
    return TraceError(
        "cannot take this derivative of a sum_over",
        current.location,
        cause="the function must run again, and then draws other numbers or finds other state",
        fix="seed a generator inside the function, or pass the draws as an argument",
    )


def _for_this_call_only(ev: Evaluator) -> None:
    """No guard here can tell whether a worker would raise the same error again."""
    ev.heap.prologue.require(ev.heap.prologue.fixed(None, "sum_over"), "True", "raises an error")


def _raise_now(ev: Evaluator, primitive: SumOver, atoms: list[Atom]) -> None:
    """A handler of the caller's can catch only what is raised while it is traced."""
    job = primitive.job

    def succeeds(*values: Any) -> list[Any]:
        try:
            job.total(Value(), values)
        except Exception:
            return [np.False_]
        return [np.True_]

    test = Opaque("sum_over", succeeds, (ArrayType((), BOOL),), _not_repeatable())
    if not ev.decide(test(*atoms)):
        _for_this_call_only(ev)
        job.total(Value(), list(map(ev.values.of, atoms)))


def sum_over(f: Callable[..., Any], shards: Iterable[Any], client: Client) -> Callable[..., Any]:
    """The function `(x, *args) -> sum(f(x, shard, *args) for shard in shards)`, for any operator.

    A shard is anything that can be pickled, or a Dask future. The shards are copied to the workers
    of `client` now, and stay there until the function is dropped. Terms are added in their order.
    """
    if not isinstance(client, Client):
        raise TypeError(f"client must be a distributed.Client, not {trees.describe(client)}")
    if client.asynchronous:
        raise TypeError("sum_over waits for its results, so the client must not be asynchronous")
    if isinstance(shards, Mapping | set | frozenset | str) or not isinstance(shards, Iterable):
        raise TypeError(f"shards must be a sequence, not {trees.describe(shards)}")
    if not (listed := list(shards)):
        raise ValueError("sum_over needs at least one shard")
    return Total(f, listed, client)


@handles(sum_over)
def _while_tracing(ev: Evaluator, /, *args: Any, **kwargs: Any) -> NoReturn:
    raise TraceError(
        "cannot call sum_over inside a function that is differentiated or prepared",
        current.location,
        cause="the shards would be sent in every call, and no derivative follows a closure there",
        fix="call it once outside, and pass what varies as further arguments of its result",
    )
