"""`solve_ivp` and `odeint`."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import scipy.integrate

from wengert.capture import kinds, objects
from wengert.ir import ArrayType, Atom, as_atom, as_extent, build, current
from wengert.library.operands import atom, dynamic_atom
from wengert.library.registry import implements
from wengert.library.tracer import Unsupported
from wengert.library.values import concrete, new_array
from wengert.primitives import elementwise as el
from wengert.primitives.buffers import ZERO, read_row, slice_along, static_size, write_row
from wengert.primitives.control import branch, loop
from wengert.primitives.structure import Sum, broadcast, full, reshape, transpose
from wengert.solvers.callbacks import FLOAT, Argument, Callback, trace
from wengert.solvers.calls import Call, solver
from wengert.solvers.flows import Flow
from wengert.solvers.implicit import in_place_of, root
from wengert.solvers.programs import DOUBLE, NUMBER, closed, joined, packed, unpacked
from wengert.solvers.results import Ragged, zeros
from wengert.solvers.solutions import Solution

integrate: Any = (
    scipy.integrate
)  # Its type stubs cannot follow arguments that are passed on by name.
_METHODS = ("RK23", "RK45", "DOP853", "Radau", "BDF", "LSODA")
_TIME = Argument(NUMBER)


class Trajectory:
    """The exact solution, which is computed only so far as a derivative needs it."""

    def __init__(
        self,
        call: Call,
        rate: Callable[[Atom, Atom], Atom],
        start: Atom,
        y0: Atom,
        method: str,
        controls: Sequence[Atom],
    ) -> None:
        """The controls are `(rtol, max_step, atol)`."""
        self.start, self.type, self.masked = start, y0.type, call.ev.mode.masked
        state = packed(y0)

        def flat(t: Atom, y: Atom) -> Atom:
            slope = el.convert(rate(t, unpacked(y, y0.type)), y0.dtype)
            is_uniform = static_size(slope.shape) == 1
            return packed(broadcast(reshape(slope, ()), y0.shape) if is_uniform else slope)

        program, lifted = closed([NUMBER, state.type], flat, self.masked)
        if program.block.results[0].type != state.type:
            raise Unsupported("its callback returns the wrong number of values")
        rtol, max_step, atol = controls
        rtol = dynamic_atom(np.min(new_array(rtol)))
        self.solution = Solution(Flow(program, current.location, method=method))
        numbers = joined(list(map(packed, (rtol, max_step, atol))))
        self.operands = [numbers, state, full((0,), 0, DOUBLE), *lifted]

    def at(self, times: Atom) -> Atom:
        """A row for each time."""
        return unpacked(self.solution(self.start, times, *self.operands), self.type)

    def event_time(self, event: Callback, t: Atom) -> Atom:
        """`t`, as a time at which the event's function is zero."""

        def level(t: Atom) -> Atom:
            y = read_row(self.at(reshape(t, (1,))), ZERO)
            return reshape(el.convert(event.emit(t, y), DOUBLE), ())

        return root(t, level, el.TRUE, self.masked, tolerance=np.inf)


def _columns(rows: Atom) -> Atom:
    return transpose(rows, (1, 0))


@solver(integrate.odeint)
def _odeint(call: Call) -> Any:
    if not isinstance(call["args"], tuple):
        raise Unsupported("args is not a tuple")
    call.take_args()
    y0, t = call.array("y0"), call.array("t", DOUBLE)
    if y0.is_complex or y0.ndim > 1 or t.ndim != 1 or not static_size(t.shape):
        raise Unsupported("y0 and t are not real vectors")
    y0, order = packed(y0), 1 if call.option("tfirst") else -1
    arguments = [FLOAT, Argument(y0.type)][::order]
    f = call.callback("func", *arguments)
    call.optional_callback("Dfun", *arguments)
    if f.type.dtype.kind == "c":
        raise Unsupported("its callback returns complex numbers")
    hmax, default = call.number("hmax", 0), 1.49012e-8
    max_step = el.select(hmax > 0, hmax, np.inf)
    controls = [call.number("rtol", default), max_step, call.number("atol", default)]
    exact = Trajectory(
        call, lambda *given: f.emit(*given[::order]), read_row(t, ZERO), y0, "LSODA", controls
    )

    def rehearse() -> Any:
        times, options = np.linspace(0, 1, static_size(t.shape)), call.options("full_output")
        _, *rest = _odeint_with_success(func=lambda y, t: y, y0=0, t=times, **options)
        return np.zeros((len(times), static_size(y0.shape))), *rest

    y, report, succeeded = call.run(rehearse, through=_odeint_with_success)
    y = new_array(in_place_of(y.atom, exact.at(t), succeeded.atom))
    return (y, report) if call.option("full_output") else y


def _odeint_with_success(**keywords: Any) -> tuple[Any, Any, bool]:
    """After a failure, of which only the report tells, the rest of the array is garbage."""
    y, report = integrate.odeint(**keywords | {"full_output": True})
    succeeded = report["message"].startswith(("Integration successful", "Nothing was done"))
    return y, report if keywords.get("full_output") else None, succeeded


@solver(integrate.solve_ivp)
def _solve_ivp(call: Call) -> Any:
    ev, method = call.ev, call.option("method")
    method = next((name for name in _METHODS if method in (name, getattr(integrate, name))), None)
    if method is None:
        raise Unsupported("its method is not one of SciPy's")
    call.take_args(lambda args: () if args is None else objects.as_list(ev, args))
    t0, end = (reshape(atom(t, DOUBLE), ()) for t in objects.as_list(ev, call["t_span"]))
    y0 = call.array("y0")
    y0 = el.convert(y0, complex if y0.is_complex else DOUBLE)
    (n,), state = y0.shape, Argument(y0.type)
    f = _right_hand_side(call, state)
    call.matrix_callback("jac", _TIME, state)
    events = _events(call, state)
    controls = [call.number(*x) for x in (("rtol", 1e-3), ("max_step", np.inf), ("atol", 1e-6))]
    exact = Trajectory(call, f.emit, t0, y0, method, controls)
    t_eval = None if call["t_eval"] is None else call.array("t_eval")
    # A solve that fails gives fewer columns than were asked for. That stops the quick program.
    is_ragged = t_eval is None or bool(events) or ev.mode.stepwise

    def rehearse() -> Any:
        example = integrate.solve_ivp(lambda t, y: y, (0, 1), [0], **call.options("dense_output"))
        if t_eval is not None:
            count = static_size(t_eval.shape)
            example.update(t=zeros(t_eval.type), y=zeros(ArrayType((n, count), y0.dtype)))
        return example

    def loosen(example: Any) -> Any:
        example = type(example)(example)
        if is_ragged:
            example.update(t=Ragged(), y=Ragged(1))
        if events:
            example.update(t_events=[Ragged()] * len(events), y_events=[Ragged()] * len(events))
        return example

    result = call.run(rehearse, loosen)
    if is_ragged:
        count = as_extent(result["t"])
        dtype = DOUBLE if t_eval is None else t_eval.dtype
        t = call.fetch(lambda found: found.t, ArrayType((count,), dtype))
        y = call.fetch(lambda found: found.y, ArrayType((n, count), y0.dtype))
    else:
        t, y = result["t"].atom, result["y"].atom
    event_times = [_event(call, result, k, event, exact) for k, event in enumerate(events)]
    if t_eval is not None:
        t = slice_along(t_eval, 0, 0, t.shape[0])
    else:
        t = _step_times(t, result["status"].atom, end, exact, list(zip(events, event_times)))
    result["t"] = new_array(t)
    result["y"] = new_array(in_place_of(y, _columns(exact.at(el.convert(t, DOUBLE)))))
    if result["sol"] is not None:
        vars(result["sol"])["emit"] = partial(_dense, call, exact)
    return result


def _right_hand_side(call: Call, state: Argument) -> Callback:
    if not call.option("vectorized"):
        return call.callback("fun", _TIME, state)
    fun, call.given["vectorized"] = call["fun"], False

    def one_column(t: Any, y: Any) -> Any:
        return call.ev.call(np.ravel, [call.ev.call(fun, [t, y[:, None], *call.extra])])

    call.replace("fun", [f := trace(call.ev, one_column, [_TIME, state])])
    return f


def _events(call: Call, state: Argument) -> list[Callback]:
    ev, given = call.ev, call["events"]
    if given is None:
        return []
    functions = [given] if call.has_function("events") else objects.as_list(ev, given)
    defaults = {"terminal": None, "direction": 0}
    options = [
        {name: concrete(ev.call(getattr, [f, name, default])) for name, default in defaults.items()}
        for f in functions
    ]

    def with_options(*compiled: Any) -> Sequence[Any]:
        for event, its_options in zip(compiled, options):
            vars(event).update(its_options)
        return compiled

    call.replace(
        "events", events := [call.traced(f, _TIME, state) for f in functions], with_options
    )
    return events


def _event(call: Call, result: Any, k: int, event: Callback, exact: Trajectory) -> Atom:
    """Fill in when an event happened, and the state then. Returns the times, as constants."""
    count, (shape, dtype) = as_extent(result["t_events"][k]), exact.type
    times = call.fetch(lambda found: found.t_events[k], ArrayType((count,), DOUBLE))
    states = call.fetch(lambda found: found.y_events[k], ArrayType((count, *shape), dtype))

    def implicitly(i: Atom, found: Atom) -> list[Atom]:
        return [write_row(found, i, exact.event_time(event, read_row(times, i)))]

    (moving,) = loop(count, [times], implicitly)
    result["t_events"][k] = new_array(moving)
    result["y_events"][k] = new_array(in_place_of(states, exact.at(moving)))
    return times


def _step_times(
    t: Atom, status: Atom, end: Atom, exact: Trajectory, events: Sequence[tuple[Callback, Atom]]
) -> Atom:
    """The first and the last move with their causes. Those between count as fixed."""
    index = as_atom(t.shape[0]) - 1
    reached = read_row(t, index)
    last = in_place_of(reached, end, el.equal(status, 0))
    for event, times in events:
        matches = el.convert(el.equal(times, broadcast(reached, times.shape)), DOUBLE)
        arms = [lambda event=event: [exact.event_time(event, reached)], lambda last=last: [last]]
        has_ended_it = el.equal(status, 1) & (Sum((0,))(matches) > 0)
        (last,) = branch(has_ended_it, *(build((), arm) for arm in arms))
    return write_row(write_row(t, index, last), ZERO, exact.start)


@implements(integrate.OdeSolution.__call__)
def _call_dense_output(solution: Any, t: Any) -> Any:
    if not isinstance(solution, kinds.Foreign) or "emit" not in vars(solution):
        raise Unsupported("it comes from a solve that was not traced here")
    return new_array(vars(solution)["emit"](dynamic_atom(t, DOUBLE)))


def _dense(call: Call, exact: Trajectory, t: Atom) -> Atom:
    if t.ndim > 1:
        raise Unsupported("the times are not a number or a vector")
    (n,), dtype = exact.type
    value = call.fetch(lambda found, t: found.sol(t), ArrayType((n, *t.shape), dtype), t)

    def is_inside(found: Any, t: Any) -> Any:
        margin = 1e-9 * (found.sol.t_max - found.sol.t_min)
        return (found.sol.t_min - margin <= t) & (t <= found.sol.t_max + margin)

    # Outside the span it extrapolates a polynomial, which solves nothing.
    inside = call.fetch(is_inside, ArrayType(t.shape, np.dtype(bool)), t)
    times = el.select(inside, t, broadcast(el.stop_gradient(exact.start), t.shape))
    states = _columns(exact.at(times if t.ndim else reshape(times, (1,))))
    return in_place_of(value, states, broadcast(inside, value.shape, [1] * t.ndim))
