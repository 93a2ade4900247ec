"""Sparse Jacobians and Hessians: assembled directly where that applies, and else by colouring."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import sparse

from wengert.capture.regions import Site
from wengert.ir import INT, ArrayType, Atom, Const, Scope, Var, current, inline, walk
from wengert.library.sparse.frames import Frame
from wengert.library.sparse.matrices import Matrix, picked
from wengert.library.sparse.objects import new
from wengert.operators.jacobians import combined
from wengert.operators.recording import Recording, apply_linear, pull
from wengert.primitives import elementwise as el
from wengert.primitives.buffers import Concatenate, slice_along
from wengert.primitives.effects import WatchNan, fail_unless
from wengert.primitives.patterns import Indices, Pattern, narrowed
from wengert.primitives.reductions import Extremum, any_of
from wengert.primitives.ruled import Ruled, Use
from wengert.primitives.sparse_products import RowReduction
from wengert.primitives.structure import broadcast, full, reshape
from wengert.sparsity.assembly import Assembly
from wengert.sparsity.detection import detect
from wengert.sparsity.reports import Report
from wengert.sparsity.structure import Structure
from wengert.sparsity.terms import Unsuited
from wengert.transforms.reverse import transpose

_LEAST_SHARE = 0.125  # Of the coefficients that direct assembly computes, for it to be chosen.


def _size(types: Sequence[ArrayType]) -> int:
    return sum(t.estimated_size() for t in types)


def _mirrored(pattern: Pattern) -> Pattern:
    keys = np.union1d(pattern.keys, pattern.transposed.keys)
    return Pattern(pattern.shape, *np.divmod(keys, max(1, pattern.shape[1])))


def _matrix(pattern: Pattern, values: Atom) -> Any:
    bound = max(*pattern.shape, pattern.size)
    indices = narrowed(pattern.columns, bound), narrowed(pattern.by_rows.starts, bound)
    return new(Matrix(Frame(sparse.csr_array, pattern.shape, indices, (pattern.size,)), values))


class SparseJacobian:
    """Exactly one of `sparsity` and `matrix` must follow."""

    def __init__(self, recording: Recording, mode: str, is_hessian: bool) -> None:
        self.recording, self.ev, self.mode = recording, recording.ev, mode
        self.xs, self.ys = recording.x.types, recording.y.types
        self.shape = _size(self.ys), _size(self.xs)
        kinds = {t.dtype.kind for t in (*self.xs, *self.ys)}
        self.dtype = np.result_type(*(t.dtype for t in self.xs), 1j if "c" in kinds else 1.0)
        has_rules = any(isinstance(op.primitive, Ruled) for op in walk(recording.ops))
        self.is_symmetric = is_hessian and "c" not in kinds and not has_rules
        self.structure = Structure(self.ev, recording.ops, recording.inputs)

    def _assembly(self) -> Assembly | None:
        if not self.recording.allows(Use.ANY):
            return None
        settled = dict(self.structure.settled)
        try:
            return Assembly(self.structure, *self.recording.linearised(Use.ANY))
        except Unsuited:
            self.structure.settled = settled
            return None

    def _detected(self) -> Pattern:
        found = detect(self.structure, *self.recording.linearised(Use.PATTERN))
        if not self.is_symmetric:
            return found
        is_mutual = found.locate(found.columns, found.rows) >= 0
        return Pattern(found.shape, found.rows[is_mutual], found.columns[is_mutual])

    def sparsity(self) -> Any:
        assembly = self._assembly()
        pattern = assembly.entries(self.is_symmetric)[0] if assembly else self._detected()
        if assembly:
            assembly.emit_primal()
        else:
            self.recording.emit_primal()
        self.structure.guard()
        pattern = _mirrored(pattern) if self.is_symmetric else pattern
        return _matrix(pattern, full([pattern.size], True, bool))

    def matrix(self, given: Pattern | None, blocks: tuple[bool, bool]) -> Any:
        """`blocks` tells whether the rows, and the columns, are cut by argument."""
        if given is not None and given.shape != self.shape:
            raise ValueError(
                f"the pattern has shape {given.shape}, and must have shape {self.shape}"
            )
        if given is not None and self.is_symmetric:
            given = _mirrored(given)
        found = self._directly(given) if self.mode == "auto" and not self.ev.mode.masked else None
        if found is None:
            pattern = self._detected() if given is None else given
            report = Report(pattern, self.is_symmetric, self._feasible_mode())
            values = self._by_colours(report, is_trusted=given is None)
        else:
            report, values = found
        self.structure.guard()
        self.ev.notes[Site("colours", len(self.ev.notes), current.location)] = report
        return self._cut(report.pattern, values, blocks)

    def _feasible_mode(self) -> str:
        can_push, can_pull, can_both = map(self.recording.allows, (Use.PUSH, Use.PULL, Use.ANY))
        if self.mode != "auto" or can_both:
            return self.mode
        return "forward" if can_push or not can_pull else "reverse"

    def _directly(self, given: Pattern | None) -> tuple[Report, Atom] | None:
        if (assembly := self._assembly()) is None:
            return None
        own, shares = assembly.entries(self.is_symmetric)
        computed = sum(p.rows.size for p, (used, _) in zip(assembly.pieces, shares) if len(used))
        if sum(len(used) for used, _ in shares) + sum(self.shape) < _LEAST_SHARE * computed:
            return None
        whole = _mirrored(own) if self.is_symmetric else own
        pattern = whole if given is None else given
        missing = np.flatnonzero(pattern.locate(own.rows, own.columns) < 0)
        i, j = pattern.rows, pattern.columns
        if self.is_symmetric:
            i, j = np.minimum(i, j), np.maximum(i, j)
        wanted = np.concatenate([own.locate(i, j), missing]).astype(INT)
        assembly.emit_primal()
        values = WatchNan()(assembly.values(shares, wanted, self.dtype))
        if len(missing):
            _require_none(el.absolute(slice_along(values, 0, pattern.size, len(missing))) > 0)
        report = Report(pattern, self.is_symmetric, "auto", is_direct=True)
        return report, slice_along(values, 0, 0, pattern.size)

    def _by_colours(self, report: Report, is_trusted: bool) -> Atom:
        pattern, found, recording = report.pattern, report.colouring, self.recording
        forward, reverse = _seeds(found.columns, found.forward), _seeds(found.rows, found.reverse)
        probes_rows = not found.forward and report.mode != "forward" and not report.is_symmetric
        if not is_trusted:  # One more product, with no zeros, shows what the pattern leaves out.
            probe = np.random.default_rng(0).uniform(1, 2, (1, self.shape[not probes_rows]))
            if probes_rows:
                reverse = np.concatenate([reverse, probe])
            else:
                forward = np.concatenate([forward, probe])
        pushed = pulled = full([0], 0, self.dtype)
        if len(reverse):
            adjoint = recording.adjoint(Use.ANY if len(forward) else Use.PULL)
            pulled = self._responses(
                reverse, self.ys, lambda w, k: pull(self.ev, adjoint, w, k), True
            )
        if len(forward) and len(reverse):
            seeds = [Var(param.type) for param in adjoint.params]
            with Scope() as scope:
                results = inline(adjoint, seeds)
            linear = transpose(scope.ops, seeds, results, self.ev.hints.memory)
            pushed = self._responses(
                forward, self.xs, lambda v, k: apply_linear(self.ev, linear, v, k)
            )
        elif len(forward):
            pushed = self._responses(forward, self.xs, recording.push)
        elif not len(reverse):
            recording.emit_primal()
        m = self.shape[0]
        compressed = pushed if found.forward else pulled
        if found.forward and found.reverse:
            compressed = Concatenate(0)(slice_along(pushed, 0, 0, found.forward * m), pulled)
        values = picked(compressed, found.sources)
        if not is_trusted:
            lines = pattern.transposed if probes_rows else pattern
            last = pulled if probes_rows else pushed
            length = lines.shape[0]
            product = slice_along(last, 0, last.type.estimated_size() - length, length)
            _require_whole(lines, values, probe[0], product)
        return values

    def _responses(
        self, seeds: Indices, types: Sequence[ArrayType], apply: Any, pulls: bool = False
    ) -> Atom:
        """For each seed in turn, all the leaves of the response, in one vector."""
        count, is_complex = len(seeds), any(t.dtype.kind == "c" for t in types)
        directions, start = [], 0
        for t in types:
            part = seeds[:, start : (start := start + t.estimated_size())].astype(t.dtype)
            turned = [part * (1j if t.dtype.kind == "c" else 0)] * is_complex
            both = np.concatenate([part, *turned])
            directions.append(Const(both.reshape(len(both), *t.shape), t.dtype))
        leaves = []
        for y in apply(directions, count * (1 + is_complex)):
            parts = [slice_along(y, 0, k * count, count) for k in range(1 + is_complex)]
            whole = combined(parts)
            whole = el.conj(whole) if pulls and is_complex and y.is_complex else whole
            shape = count, whole.type.estimated_size() // count
            leaves.append(reshape(el.convert(whole, self.dtype), shape))
        joined = Concatenate(1)(*leaves) if leaves else full([0], 0, self.dtype)
        return reshape(joined, [joined.type.estimated_size()])

    def _cut(self, pattern: Pattern, values: Atom, blocks: tuple[bool, bool]) -> Any:
        """For a tuple of `argnums`, a tuple of blocks."""
        arguments = (self.recording.x.parts or {}).values()
        ends = np.cumsum([0, *(_size(argument.types) for argument in arguments)])
        spans = [
            list(zip(ends, ends[1:])) if is_cut else [(0, n)]
            for is_cut, n in zip(blocks, self.shape)
        ]

        def block(rows: tuple[int, int], columns: tuple[int, int]) -> Any:
            i, j = pattern.rows - rows[0], pattern.columns - columns[0]
            shape = int(rows[1] - rows[0]), int(columns[1] - columns[0])
            kept = np.flatnonzero((i >= 0) & (i < shape[0]) & (j >= 0) & (j < shape[1]))
            return _matrix(Pattern(shape, i[kept], j[kept]), picked(values, kept))

        if not any(blocks):
            return _matrix(pattern, values)
        found = tuple(tuple(block(rows, columns) for columns in spans[1]) for rows in spans[0])
        return found if blocks[0] else found[0]


def _seeds(colours: Indices, count: int) -> Indices:
    return np.equal.outer(np.arange(count), colours)


def _require_whole(lines: Pattern, values: Atom, probe: Indices, product: Atom) -> None:
    if not lines.shape[0]:
        return
    terms, total = values * Const(probe[lines.columns], values.dtype), RowReduction(lines, "add")
    sizes = total(el.absolute(terms))
    largest = Extremum((0,), True)(el.select(sizes < np.inf, sizes, 0))
    eps = float(np.finfo(values.dtype).eps)
    allowed = sizes * eps**0.5 + broadcast(largest * (256 * eps), sizes.shape)
    _require_none(el.absolute(product - total(terms)) > allowed)


def _require_none(is_left_out: Atom) -> None:
    error = ValueError("the given pattern lacks an entry where the derivative is not 0")
    fail_unless(~any_of(is_left_out), "the pattern is whole", error)
