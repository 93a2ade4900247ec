"""The variant of a linear program in which a discarded value contributes exactly 0, never NaN.

A zero cannot be judged by its value: `nansum` and `sqrt(x)**2` both give a cotangent of 0, and
only the first may cancel an infinite slope. So each tangent or cotangent gets a mask. That is
several times slower, and is run only after the plain program has produced a NaN.

A mask is complex, so that one companion carries two counts through every rearrangement:

- The real part is 0 where the value is discarded whatever the inputs are.
- The imaginary part is also 0 where a seed or a constant factor happens to be 0. Such a product is
  replaced only if it is NaN, since an outer derivative may still vary the seed or the factor.
"""

from collections.abc import Sequence
from functools import reduce

import numpy as np

from wengert.ir import BOOL, ArrayType, Atom, Op, Scope, append, define, emit
from wengert.primitives import elementwise as el
from wengert.primitives.effects import WatchNan
from wengert.primitives.linear_maps import Bilinear, Fourier, Matmul
from wengert.primitives.structure import Sum, broadcast, full, kept_axes
from wengert.transforms.companions import Companions
from wengert.transforms.dataflow import mark_dependents

_MASK = np.dtype(np.complex64)


def with_strong_zeros(ops: Sequence[Op], seeds: Sequence[Atom]) -> list[Op]:
    """`ops`, which are linear in `seeds`, with the same results except for needless NaNs."""
    with Scope() as scope:
        masks = {s: seed_mask(s) for s in seeds}
    return [*scope.ops, *with_masks(ops, masks, ())[0]]


def with_masks(
    ops: Sequence[Op], masks: dict[Atom, Atom], results: Sequence[Atom]
) -> tuple[list[Op], list[Atom]]:
    """The same for one piece of a linear program, and the masks of its results. Masks add up."""
    carried = _Masks(mark_dependents(ops, set(masks)), masks)
    with Scope() as scope:
        carried.run(ops)
        found = list(map(carried.or_zero, results))
    return scope.ops, found


def seed_mask(seed: Atom) -> Atom:
    return _mask(full(seed.shape, True, BOOL), el.not_equal(seed, 0))


def no_mask(x: Atom) -> Atom:
    """That of a value which is discarded whole."""
    return full(x.shape, 0, _MASK)


def _count(flags: Atom) -> Atom:
    return el.convert(flags, np.float32)


def _mask(kept: Atom, nonzero: Atom) -> Atom:
    return el.make_complex(_count(kept), _count(nonzero))


def _flags(mask: Atom) -> tuple[Atom, Atom]:
    return el.real(mask) > 0, el.imag(mask) > 0


class _Masks(Companions):
    def companion_type(self, x: Atom) -> ArrayType:
        return ArrayType(x.shape, _MASK)

    def visit(self, op: Op, companions: Sequence[Atom | None]) -> None:
        primitive = op.primitive
        masks = [mask for mask in companions if mask is not None]
        if primitive in (el.multiply, el.scale, el.divide, el.gate):
            self.of[op.result] = self._product(op, masks[0], companions[0] is None)
            return
        if isinstance(primitive, Bilinear):
            self.of[op.result] = self._bilinear(op, masks[0], companions[0] is None)
            return
        if primitive.moves_data:
            append(op)
            operands = (self.or_zero(x) if x.is_inexact else x for x in op.operands)
            self.of[op.result] = primitive(*operands)
        elif isinstance(primitive, el.Elementwise | el.Convert | WatchNan):
            append(op)
            self.of[op.result] = reduce(el.add, masks)
        elif op.results:
            self._mixture(op, masks)
        else:
            append(op)

    def _mixture(self, op: Op, masks: Sequence[Atom]) -> None:
        """Any other map: each entry of a result may depend on every entry of its own problem."""
        primitive, ndim = op.primitive, op.results[0].ndim
        apart = tuple(range(ndim - 2)) if primitive.stacks else ()
        if isinstance(primitive, Fourier):
            apart = kept_axes(op.result, [primitive.axis])
        elif primitive.by_columns:
            apart += (ndim - 1,)
        total = reduce(el.add, (Sum(kept_axes(mask, apart))(mask) for mask in masks))
        for y, value in zip(op.results, emit(primitive, op.operands)):
            self.of[y] = broadcast(total, y.shape, apart)
            kept, nonzero = _flags(self.of[y])
            define(y, el.identity, el.select(~kept | (~nonzero & el.isnan(value)), 0, value))

    def _product(self, op: Op, mask: Atom, factor_first: bool) -> Atom:
        factor = op.operands[0 if factor_first else 1]
        kept, nonzero = _flags(mask)
        if op.primitive in (el.scale, el.gate):
            nonzero = nonzero & el.not_equal(factor, 0)
        product = op.primitive(*op.operands)
        cancelled = ~kept | (~nonzero & el.isnan(product))
        define(op.result, el.identity, el.select(cancelled, 0, product))
        return _mask(kept, nonzero)

    def _bilinear(self, op: Op, mask: Atom, factor_first: bool) -> Atom:
        assert isinstance(op.primitive, Bilinear)
        linear, factor = op.operands[::-1] if factor_first else op.operands

        def times(of_linear: Atom, of_factor: Atom) -> Atom:
            return op.primitive(*(of_linear, of_factor)[:: -1 if factor_first else 1])

        def meet(of_linear: Atom, of_factor: Atom) -> Atom:
            return times(_count(of_linear), _count(of_factor)) > 0

        kept, nonzero = _flags(mask)
        everywhere = full(factor.shape, True, BOOL)
        counts = el.not_equal(factor, 0) if op.primitive.scales else everywhere
        finite = [el.isfinite(linear), el.isfinite(factor)]
        spoiled = meet(nonzero, ~finite[1]) | meet(~finite[0], counts)
        used = finite[1]
        if isinstance(op.primitive, Matmul):
            # What meets only discarded entries is discarded too, with any tangent that it may gain.
            free, other = (linear.ndim - 2, linear.ndim - 1)[:: 1 if factor_first else -1]
            met = Sum((other,))(_count(kept)) > 0
            used = used & broadcast(met, factor.shape, kept_axes(factor, [free]))
        clean = times(el.select(finite[0], linear, 0), el.select(used, factor, 0))
        define(op.result, el.identity, el.select(spoiled, op.primitive(*op.operands), clean))
        return _mask(meet(kept, everywhere), meet(nonzero, counts))
