"""`explain`: what was captured, for a person to read."""

import types
from typing import Any

from wengert.capture.variants import Variant
from wengert.errors import Location
from wengert.ir import Const, Op, walk
from wengert.ir.printer import format_program
from wengert.operators.base import Captured
from wengert.operators.engines.delegation import Untraced
from wengert.operators.trees import describe
from wengert.primitives.effects import Check, Opaque
from wengert.sparsity import reports
from wengert.transforms.tapes import Tape


def explain(g: Any) -> str:
    """An account of the program that `g` last ran: its loops, guards, memory and operations."""
    g = g.__func__ if isinstance(g, types.MethodType) else g
    if not isinstance(g, Captured):
        raise TypeError(
            f"explain takes the result of prepare, jit or an operator, not {describe(g)}"
        )
    if isinstance(g, Untraced):
        return f"There is no program: engine={g.recipe.engine.name!r} calls the function itself."
    variants, hints = g._captures.variants, g._captures.hints
    if not variants and hints.escapes:
        where = _line(hints.escapes_at)
        return f"It is traced at every call: at {where}, compiled code is given Python objects."
    if not variants:
        return "Nothing has been captured yet: the first call will do that."
    variant = variants[0]
    ops = list(walk(variant.executable.program.ops))
    sections = {
        "Loops and branches": [
            f"{site.kind} at {_line(site.location)}: {note}"
            for site, note in variant.notes.items()
            if isinstance(note, str)
        ],
        "Colours": list(map(str, reports.of(g))),
        "Memory kept for the reverse pass": _tapes(ops),
        "Calls into Python": [
            f"{op.primitive.label} at {_line(op.location)}"
            for op in ops
            if isinstance(op.primitive, Opaque)
        ],
        "Guards checked before each call": [
            f"{guard.path} {guard.claim}".strip() for guard in variant.guards
        ],
        "Guards checked while it runs": [
            f"{op.primitive.claim}, at {_line(op.location)}"
            for op in ops
            if isinstance(op.primitive, Check)
        ],
        "Program": format_program(variant.executable.program).splitlines(),
    }
    lines = [_summary(variant, len(ops), len(variants))]
    for title, entries in sections.items():
        lines += ["", f"{title}:", *(f"  {entry}" for entry in entries or ["none"])]
    return "\n".join(lines)


def _summary(variant: Variant, operations: int, variants: int) -> str:
    backend = "native code" if variant.executable.is_native else "NumPy"
    others = f" It is the latest of {variants} programs for different paths." * (variants > 1)
    return f"A program of {operations} operations, run as {backend}.{others}"


def _line(location: Location | None) -> str:
    if location is None:
        return "the call itself"
    return f"{location} `{location.source}`" if location.source else str(location)


def _tapes(ops: list[Op]) -> list[str]:
    lines = []
    for op in ops:
        if isinstance(op.primitive, Tape):
            tape = op.result.type
            is_known = all(isinstance(n, Const) for n in op.operands)
            size = (
                f"{tape.estimated_size() * tape.dtype.itemsize:,} bytes"
                if is_known
                else "a computed amount"
            )
            what = "checkpoints" if op.primitive.holds_checkpoints else "tape"
            lines.append(f"{size} of {what}, for the loop at {_line(op.location)}")
    return lines
