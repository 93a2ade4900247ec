"""Parts of a stack of matrices: triangles, diagonals, blocks and permuted rows."""

from wengert.ir import Atom, Extent, Shape
from wengert.primitives import elementwise as el
from wengert.primitives.buffers import Gather, Scatter, slice_along, static
from wengert.primitives.linear_maps import matrix_transpose
from wengert.primitives.structure import broadcast, empty, positions


def _rows_and_columns(shape: Shape) -> tuple[Atom, Atom]:
    return positions(shape, len(shape) - 2), positions(shape, len(shape) - 1)


def on_diagonal(shape: Shape) -> Atom:
    return el.equal(*_rows_and_columns(shape))


def in_triangle(shape: Shape, lower: bool, strict: bool = False) -> Atom:
    i, j = _rows_and_columns(shape)[:: 1 if lower else -1]
    return j < i if strict else j <= i


def triangle(a: Atom, lower: bool, strict: bool = False) -> Atom:
    """The rest is discarded, whatever it holds."""
    return el.select(in_triangle(a.shape, lower, strict), a, 0)


def identity_like(a: Atom) -> Atom:
    return el.convert(on_diagonal(a.shape), a.dtype)


def diagonal(a: Atom) -> Atom:
    steps = positions([min(map(static, a.shape[-2:]))], 0)
    return Gather(a.ndim - 2)(a, steps, steps)


def conjugate_transpose(a: Atom) -> Atom:
    return el.conjugate(matrix_transpose(a))


def symmetric(a: Atom, lower: bool) -> Atom:
    """The symmetric matrix that one triangle stands for."""
    return el.select(in_triangle(a.shape, lower), a, matrix_transpose(a))


def hermitian(a: Atom, lower: bool) -> Atom:
    """The same, Hermitian. LAPACK does not read the imaginary part of the diagonal."""
    whole = el.select(in_triangle(a.shape, lower), a, conjugate_transpose(a))
    if not a.is_complex:
        return whole
    return el.select(on_diagonal(a.shape), el.convert(el.real(a), a.dtype), whole)


def rows(a: Atom, start: int, count: Extent) -> Atom:
    return slice_along(a, a.ndim - 2, start, count)


def columns(a: Atom, start: int, count: Extent) -> Atom:
    return slice_along(a, a.ndim - 1, start, count)


def to_each_entry(scalars: Atom, like: Atom) -> Atom:
    """One number for each matrix of a stack, repeated through it."""
    return broadcast(scalars, like.shape, range(scalars.ndim))


def _stack_positions(order: Atom) -> list[Atom]:
    return [positions(order.shape, axis) for axis in range(order.ndim - 1)]


def permuted(a: Atom, order: Atom) -> Atom:
    """Row `i` of the result is row `order[i]` of `a`."""
    return Gather(0)(a, *_stack_positions(order), order)


def unpermuted(a: Atom, order: Atom) -> Atom:
    """The inverse of `permuted`."""
    return Scatter(0)(empty(a.shape, a.dtype), a, *_stack_positions(order), order)
