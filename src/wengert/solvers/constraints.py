"""A constrained minimum, as a root of its Lagrangian's gradient and of the binding constraints."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from wengert.capture import kinds, objects
from wengert.ir import Atom
from wengert.library.held import held
from wengert.library.operands import atom
from wengert.library.tracer import Unsupported
from wengert.library.values import concrete, new_array
from wengert.primitives.buffers import static_size
from wengert.solvers.callbacks import Argument, Callback, trace
from wengert.solvers.calls import Call
from wengert.solvers.implicit import SETTLED, gradient, root
from wengert.solvers.programs import Emitter, packed, push

Constraint = tuple[bool, Callback]  # Whether it is an equation, and its function.
_TOUCHING = 1e-6  # Of the solution's size: SLSQP lands on what binds, to about rounding.


def traced_constraints(call: Call, unknown: Argument) -> list[Constraint]:
    """From the dictionaries that `minimize` was given. SciPy will get compiled ones."""
    ev, given = call.ev, call["constraints"]
    is_several = issubclass(kinds.type_of(given), list | tuple)
    entries = objects.as_list(ev, given) if is_several else [given]
    if not all(isinstance(entry, dict) for entry in entries):
        raise Unsupported("constraints must be given as dictionaries")
    found: list[Constraint] = []
    callbacks: list[Callback] = []
    layouts = []
    for entry in map(ev.heap.contents, entries):
        args, kind = objects.as_list(ev, entry.get("args", ())), concrete(entry["type"])
        names = [name for name in ("fun", "jac") if entry.get(name) is not None]
        its = [
            trace(ev, lambda x, f=entry[name], args=args: ev.call(f, [x, *args]), [unknown])
            for name in names
        ]
        found.append((kind.lower() == "eq", its[0]))
        callbacks += its
        layouts.append((kind, names))

    def rebuilt(*compiled: Any) -> list[dict[str, Any]]:
        rest = iter(compiled)
        return [{"type": kind} | {name: next(rest) for name in names} for kind, names in layouts]

    call.replace("constraints", callbacks, rebuilt)
    return found


def constrained(
    point: Atom,
    objective: Emitter,
    constraints: Sequence[Constraint],
    bounds: Sequence[Atom] | None,
    converged: Atom,
    masked: bool,
) -> Atom:
    """`point`, with the derivative of a minimum. A multiplier is 0 unless its constraint binds."""
    n = static_size(point.shape)

    def margins(x: Atom) -> Atom:
        parts: list[Any] = [new_array(packed(f.emit(x))) for _, f in constraints]
        for bound, sign in zip(map(new_array, bounds or ()), (1, -1)):
            distance = sign * (new_array(x) - np.where(np.isinf(bound), 0, bound))
            parts.append(np.where(np.isinf(bound), 1, distance))
        return atom(np.concatenate(parts))

    here = held(new_array(point))
    found = push(margins, [here.atom], {0: atom(np.eye(n))}, n, masked)
    values, normals = (held(new_array(x)) for x in found)
    flags = [
        is_equation for is_equation, f in constraints for _ in range(static_size(f.type.shape))
    ]
    reach = _TOUCHING * np.linalg.norm(normals, axis=0) * (np.max(abs(here)) + 1e-3)
    binds = (values <= reach) | np.pad(np.array(flags, bool), (0, len(values) - len(flags)))
    slope = held(new_array(gradient(objective, masked, here.atom)))
    multipliers = np.linalg.lstsq(np.where(binds, normals, 0), slope)[0]
    # Multipliers in these units are no larger than the solution, by which a root is judged.
    unit = (np.max(abs(multipliers)) + 1e-9) / (np.max(abs(here)) + 1e-9)

    def residual(z: Atom) -> Atom:
        x, weights = new_array(z)[:n].atom, new_array(z)[n:]

        def lagrangian(x: Atom) -> Atom:
            binding = np.where(binds, new_array(margins(x)), 0)
            return objective(x) - atom(unit * (weights @ binding))

        slack = np.where(binds, new_array(margins(x)), weights)
        return atom(np.append(new_array(gradient(lagrangian, masked, x)), slack))

    both = atom(np.append(here, multipliers / unit))
    return atom(new_array(root(both, residual, converged, masked, exact=SETTLED))[:n])
