"""`einsum`, as a sequence of pairwise contractions."""

import itertools
import operator
import re
import string
from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from wengert.ir import BOOL, INT, ArrayType, Atom, Extent
from wengert.library.creation import laid_out
from wengert.library.diagonals import diagonal_view
from wengert.library.layouts import order_letter
from wengert.library.operands import (
    as_array,
    common_shape,
    deliver,
    fixed_extent,
    numeric,
    same_length,
    size_of,
)
from wengert.library.registry import implements
from wengert.library.shapes import transpose
from wengert.library.tracer import Unsupported
from wengert.library.values import Array, concrete, new_array, result
from wengert.library.views import Layout, typical
from wengert.primitives import elementwise as el
from wengert.primitives import structure
from wengert.primitives.linear_maps import matmul
from wengert.primitives.structure import Sum, broadcast, reshape

Labels = list[int]
"""Letters are numbered in their sorted order, and the axes of an ellipsis from -1 backwards."""

_LETTERS = string.ascii_uppercase + string.ascii_lowercase
_TERM = re.compile(r"([a-zA-Z]*)(\.\.\.)?([a-zA-Z]*)")


class Factor(NamedTuple):
    """A value whose axes have distinct labels."""

    value: Atom
    labels: Labels

    def arranged(self, labels: Labels) -> Atom:
        return structure.transpose(self.value, [self.labels.index(k) for k in labels])

    def summed(self, kept: set[int]) -> "Factor":
        axes = tuple(axis for axis, k in enumerate(self.labels) if k not in kept)
        value = Sum(axes)(self.value) if axes else self.value
        return Factor(value, [k for k in self.labels if k in kept])


def _subscripts_and_arrays(operands: Sequence[Any]) -> tuple[str, list[Array]]:
    if isinstance(operands[0], str):
        return operands[0].replace(" ", ""), list(map(as_array, operands[1:]))

    def spelled(sublist: Any) -> str:
        labels = [k if k is Ellipsis else operator.index(k) for k in concrete(sublist)]
        if any(k is not Ellipsis and k < 0 for k in labels):
            raise ValueError("a subscript is negative")
        return "".join("..." if k is Ellipsis else _LETTERS[k] for k in labels)

    output = "->" + spelled(operands[-1]) if len(operands) % 2 else ""
    return ",".join(map(spelled, operands[1::2])) + output, list(map(as_array, operands[:-1:2]))


def _labels(term: str, ndim: int | None, spare: int = 0) -> Labels:
    """Those of an operand with `ndim` axes, or of an output whose ellipsis has `spare`."""
    if (match := _TERM.fullmatch(term)) is None:
        raise ValueError(f"invalid subscripts {term!r}")
    before, dots, after = match.groups()
    spare = spare if ndim is None else ndim - len(before + after)
    if spare < 0 or (spare and not dots):
        raise ValueError(f"the subscripts {term!r} do not match the number of axes")
    return [*map(_LETTERS.index, before), *range(-spare, 0), *map(_LETTERS.index, after)]


def _parsed(subscripts: str, arrays: Sequence[Array]) -> tuple[list[Labels], Labels]:
    left, arrow, right = subscripts.partition("->")
    inputs = [_labels(term, a.ndim) for term, a in zip(left.split(","), arrays, strict=True)]
    counts = Counter(itertools.chain(*inputs))
    if not arrow:
        return inputs, sorted(k for k, n in counts.items() if n == 1 or k < 0)
    output = _labels(right, None, sum(k < 0 for k in counts))
    if len(set(output)) < len(output) or not set(output) <= set(counts):
        raise ValueError("an output subscript is repeated, or is in no operand")
    return inputs, output


def _without_repeats(a: Array, labels: Labels) -> tuple[Array, Labels]:
    """The diagonal view in which each label occurs once."""
    for label, count in Counter(labels).items():
        for _ in range(count - 1):
            first = labels.index(label)
            second = labels.index(label, first + 1)
            if not same_length(a.extents[first], a.extents[second]):
                raise ValueError("the axes of a repeated subscript differ in length")
            a = diagonal_view(a, 0, first, second)
            labels = [*(k for axis, k in enumerate(labels) if axis not in (first, second)), label]
    return a, labels


def _unstretched(x: Factor, extents: dict[int, Extent]) -> Factor:
    """Without the axes that broadcasting would stretch, along which the factor is constant."""
    kept = [
        k
        for k, n in zip(x.labels, x.value.shape)
        if n == extents[k] or (n != 1 and same_length(n, extents[k])) or fixed_extent(n) != 1
    ]
    return Factor(reshape(x.value, [extents[k] for k in kept]), kept)


def _pair(a: Factor, b: Factor, kept: set[int], extents: dict[int, Extent]) -> Factor:
    """The product of two factors, summed over the labels that they share and nothing else needs."""
    shared = [k for k in a.labels if k in b.labels]
    stack, inner = [k for k in shared if k in kept], [k for k in shared if k not in kept]
    rows, columns = ([k for k in x.labels if k not in shared] for x in (a, b))
    if not inner or (stack and not (rows and columns)):
        # Many small dot products are quicker as one fused loop than as matrix products.
        labels = list(dict.fromkeys(max(a.labels, b.labels, key=len) + a.labels + b.labels))
        left, right = (
            broadcast(
                x.arranged([k for k in labels if k in x.labels]),
                [extents[k] for k in labels],
                [axis for axis, k in enumerate(labels) if k in x.labels],
            )
            for x in (a, b)
        )
        return Factor(left * right, labels).summed(kept)

    def matrices(x: Factor, first: Labels, second: Labels) -> Atom:
        sizes = (size_of(extents[k] for k in group) for group in (first, second))
        return reshape(x.arranged(stack + first + second), (*(extents[k] for k in stack), *sizes))

    left, right = matrices(a, rows, inner), matrices(b, inner, columns)
    right = reshape(right, (*left.shape[:-2], left.shape[-1], right.shape[-1]))
    labels = stack + rows + columns
    return Factor(reshape(matmul(left, right), [extents[k] for k in labels]), labels)


def contract(factors: list[Factor], output: Labels) -> Atom:
    """The sum of products. Greedily, the pair that shrinks the most goes first."""
    lengths: dict[int, list[tuple[Extent, ...]]] = {}
    for x in factors:
        for k, n in zip(x.labels, x.value.shape):
            lengths.setdefault(k, []).append((n,))
    extents = {k: common_shape(found)[0] for k, found in lengths.items()}
    factors = [_unstretched(x, extents) for x in factors]

    def needed_beside(*taken: int) -> set[int]:
        return set(output).union(*(x.labels for i, x in enumerate(factors) if i not in taken))

    def size(labels: Any) -> int:
        return ArrayType(tuple(extents[k] for k in labels), INT).estimated_size()

    def cost(pair: tuple[int, int]) -> tuple[bool, int, int]:
        a, b = (set(factors[i].labels) for i in pair)
        growth = size((a | b) & needed_beside(*pair)) - size(a) - size(b)
        return bool(a and b and not a & b), growth, size(a | b)  # Outer products come last.

    factors = [x.summed(needed_beside(i)) for i, x in enumerate(factors)]
    while len(factors) > 1:
        i, j = min(itertools.combinations(range(len(factors)), 2), key=cost)
        factors[i] = _pair(factors[i], factors[j], needed_beside(i, j), extents)
        del factors[j]
    return factors[0].arranged(output)


@implements(np.einsum)
def einsum(
    *operands: Any,
    out: Any = None,
    optimize: Any = False,
    dtype: Any = None,
    order: Any = "K",
    casting: Any = "safe",
) -> Any:
    """`optimize` chooses the order of contraction in NumPy. Here a good one is always sought."""
    if isinstance(optimize, str) and optimize not in ("greedy", "optimal"):
        raise Unsupported(f"the path {optimize!r} is not known")
    subscripts, arrays = _subscripts_and_arrays(operands)
    inputs, output = _parsed(subscripts, arrays)
    terms = list(map(_without_repeats, arrays, inputs))
    if len(terms) == 1 and out is None and len(terms[0][1]) == len(output):
        view, labels = terms[0]
        return transpose(view, list(map(labels.index, output))) if output else view[()]
    given = [a.dtype for a in (*arrays, *([] if out is None else [as_array(out)]))]
    dtype = np.result_type(*given) if dtype is None else numeric(dtype)
    casts = [(a.dtype, dtype) for a in arrays] + [(dtype, t) for t in given[len(arrays) :]]
    if not all(np.can_cast(source, target, casting) for source, target in casts):
        raise TypeError("the cast is not allowed")
    working = INT if dtype == BOOL else dtype
    factors = [Factor(el.convert(el.convert(a.atom, dtype), working), k) for a, k in terms]
    y = el.convert(contract(factors, output), dtype)
    if out is not None or y.ndim < 2:
        return deliver(result(y), out)
    if order_letter(order, "K") in "CF":
        return laid_out(y, order)
    return _in_numpy_order(y, subscripts, arrays, order=order, optimize=optimize)


def _small(shape: Sequence[int]) -> list[int]:
    return [min(n, 2) for n in shape]


def _in_numpy_order(y: Atom, subscripts: str, arrays: Sequence[Array], **options: Any) -> Array:
    """NumPy lays out the result after the operands. Two entries along each axis show how."""

    def model(layouts: Sequence[Layout]) -> Layout:
        small = [np.zeros_like(x, float, shape=_small(x.shape)) for x in layouts]
        return np.einsum(subscripts, *small, **options)  # type: ignore[no-any-return]

    if all(a.view.is_row_major for a in arrays):
        found = model([np.empty(_small(typical(a.extents))) for a in arrays])
        if found.flags.c_contiguous:
            return new_array(y)

    def layout() -> Layout:
        found = model([a.view.layout() for a in arrays])
        return np.empty_like(found, y.dtype, shape=typical(y.shape))

    return new_array(y, layout)


@implements(np.einsum_path)
def einsum_path(*operands: Any, optimize: Any = "greedy") -> Any:
    """It depends on the shapes alone."""
    subscripts, arrays = _subscripts_and_arrays(operands)
    models = (np.broadcast_to(0.0, a.shape) for a in arrays)
    return np.einsum_path(subscripts, *models, optimize=optimize)
