"""The program form: typed values in static single assignment, in nested blocks."""

from wengert.ir.builder import (
    Scope,
    append,
    build,
    copy_ops,
    current,
    define,
    emit,
    inline,
    located,
    substitute,
)
from wengert.ir.primitive import Bailout, Composite, Cotangents, Effect, Primitive, parametrised
from wengert.ir.program import (
    BOOL,
    INT,
    ArrayType,
    Atom,
    Block,
    Const,
    Extent,
    Op,
    Shape,
    Var,
    as_atom,
    as_extent,
    splat,
    walk,
)

__all__ = [
    "BOOL", "INT", "ArrayType", "Atom", "Bailout", "Block", "Composite", "Const", "Cotangents",
    "Effect", "Extent", "Op", "Primitive", "Scope", "Shape", "Var", "append", "as_atom",
    "as_extent", "build", "copy_ops", "current", "define", "emit", "inline", "located",
    "parametrised", "splat", "substitute", "walk",
]  # fmt: skip
