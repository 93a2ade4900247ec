"""Sparse Jacobians and Hessians, from one product for each colour."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from wengert.errors import TraceError
from wengert.operators.engines import derived
from wengert.operators.engines.base import Engine
from wengert.operators.engines.problems import Problem
from wengert.operators.engines.spaces import Space
from wengert.primitives.patterns import Indices, Pattern
from wengert.sparsity.colouring import colour_hessian, colour_jacobian

Matrix = Any  # Dense.
Sparsity = Pattern | Callable[[], Any]  # Known, or a function that finds it with wengert.


class _Places(NamedTuple):
    """Where each number of a space lies in its real vector."""

    real: Indices
    imaginary: Indices  # -1 for a real number.

    @staticmethod
    def of(space: Space) -> _Places:
        real, imaginary = [np.zeros(0, int)], [np.zeros(0, int)]
        for _, halves in space.halves(np.arange(space.dimension)):
            real.append(halves[0].ravel())
            imaginary.append(halves[1].ravel() if halves[1:] else np.full(halves[0].size, -1))
        return _Places(np.concatenate(real), np.concatenate(imaginary))

    @property
    def is_complex(self) -> Matrix:
        return self.imaginary >= 0

    def vectors(self, seeds: Matrix) -> Matrix:
        """The seeds as real parts, and below them, if any number is complex, as imaginary ones."""
        is_complex = self.is_complex
        found = np.zeros((2, len(seeds), len(self.real) + is_complex.sum()))
        found[0][:, self.real] = seeds
        found[1][:, self.imaginary[is_complex]] = seeds[:, is_complex]
        return np.concatenate(found) if is_complex.any() else found[0]

    def numbers(self, vectors: Matrix) -> Matrix:
        if not self.is_complex.any():
            return vectors
        return vectors[:, self.real] + 1j * np.where(self.is_complex, vectors[:, self.imaginary], 0)


class _Compression:
    """A matrix from `x` to `y`, of which `push` and `pull` give products with real vectors."""

    def __init__(self, problem: Problem, y: Space, is_hessian: bool) -> None:
        self.problem, self.engine, self.is_hessian = problem, problem.engine, is_hessian
        self.columns, self.rows = _Places.of(problem.x), _Places.of(y)
        self.shape = len(self.rows.real), len(self.columns.real)
        self.is_real = not (self.rows.is_complex.any() or self.columns.is_complex.any())
        self.y, self.eps = y, max(problem.x.eps, y.eps)
        self.gradient: Any = None

    def _push(self, seeds: Matrix, wanted: Any) -> Matrix:
        engine, problem = self.engine, self.problem
        rows = engine.array(self.columns.vectors(seeds), problem.x.dtype)
        if self.is_hessian:
            self.gradient, images = engine.curvature(problem, rows, wanted)
        else:
            images = engine.push(problem, rows)
        return self.rows.numbers(np.asarray(engine.released(images)))

    def _pull(self, seeds: Matrix) -> Matrix:
        images = self.engine.puller(self.problem)(self.engine.array(seeds, self.y.dtype))
        return np.asarray(self.engine.released(images))

    def _combined(self, responses: Matrix, rows: Indices, columns: Indices) -> Matrix:
        """Entries, from their responses to 1 and, if there is a second row, to i."""
        if len(responses) == 1:
            return responses[0]
        to_one, to_i = responses
        is_by_complex, is_of_complex = self.columns.is_complex[columns], self.rows.is_complex[rows]
        both = is_by_complex & is_of_complex
        derived.require_equal(to_one[both] * 1j, to_i[both], self.engine, self.eps)
        return np.where(is_by_complex & ~is_of_complex, to_one + 1j * to_i, to_one)

    def without_pattern(self) -> tuple[Pattern, Matrix]:
        """The entries that are not 0 at this point."""
        m, n = self.shape
        responses = self._push(np.eye(n), True).reshape(-1, n, m).transpose(0, 2, 1)
        rows, columns = np.nonzero(responses.any(0))
        values = self._combined(responses[:, rows, columns], rows, columns)
        return Pattern(self.shape, rows, columns), values

    def values(self, pattern: Pattern, mode: str, is_trusted: bool) -> Matrix:
        is_symmetric = self.is_hessian and self.is_real
        can_pull = self.engine.has_reverse_mode and self.is_real
        found = (
            colour_hessian(pattern)
            if is_symmetric
            else colour_jacobian(pattern, mode if can_pull else "forward")
        )
        m, n = self.shape
        forward = np.equal.outer(np.arange(found.forward), found.columns).astype(float)
        reverse = np.equal.outer(np.arange(found.reverse), found.rows).astype(float)
        # One more product, with no zeros, shows what a pattern leaves out.
        probes_rows = bool(found.reverse and not found.forward)
        probe = np.random.default_rng(0).uniform(
            1, 2, (int(not is_trusted), m if probes_rows else n)
        )
        if probes_rows:
            pulled = self._pull(np.concatenate([reverse, probe]))
            values = pulled.ravel()[found.sources]
            self._require_whole(pattern.transposed, values, probe, pulled[found.reverse :])
            return values
        wanted = np.ones((found.forward + len(probe), m), bool)
        if is_symmetric:
            wanted[: found.forward] = False
            wanted.flat[found.sources] = True
        pushed = self._push(np.concatenate([forward, probe]), wanted if is_symmetric else True)
        pushed = pushed.reshape(1 + self.columns.is_complex.any(), *wanted.shape)
        compressed = pushed[:, : found.forward].reshape(len(pushed), -1)
        if found.reverse:
            compressed = np.concatenate([compressed, self._pull(reverse).reshape(1, -1)], 1)
        responses = compressed[:, found.sources]
        for values, products in zip(responses, pushed[:, found.forward :]):
            self._require_whole(pattern, values, probe, products)
        return self._combined(responses, pattern.rows, pattern.columns)

    def _require_whole(self, lines: Pattern, values: Matrix, probe: Matrix, found: Matrix) -> None:
        sizes = lines.matrix(abs(values)) @ probe.T
        largest = np.max(sizes, initial=0, where=np.isfinite(sizes))
        allowed = sizes * self.eps**0.5 + largest * self.engine.accuracy(self.eps)
        if (abs(found.T - lines.matrix(values) @ probe.T) > allowed).any():
            raise ValueError("the given pattern lacks an entry where the derivative is not 0")

    def matrix(self, sparsity: Sparsity, mode: str) -> Any:
        pattern = sparsity if isinstance(sparsity, Pattern) else _found(sparsity, self.engine)
        if pattern is None:
            pattern, values = self.without_pattern()
        elif pattern.shape != self.shape:
            raise ValueError(
                f"the pattern has shape {pattern.shape}, and must have shape {self.shape}"
            )
        else:
            pattern = _symmetric(pattern) if self.is_hessian and self.is_real else pattern
            values = self.values(pattern, mode, not isinstance(sparsity, Pattern))
        dtypes = [leaf.dtype for leaf in self.problem.x.leaves]
        values = values.astype(np.result_type(*dtypes, 1.0 if self.is_real else 1j))
        return self._cut(sparse.csr_array((values, (pattern.rows, pattern.columns)), self.shape))

    def _cut(self, whole: Any) -> Any:
        """For a tuple of `argnums`, a tuple of blocks."""
        problem = self.problem
        if isinstance(problem.argnums, int):
            return whole
        spaces = [Space(self.engine, x, "the argument") for x in problem.varied]
        ends = np.cumsum([0, *(sum(leaf.size for leaf in space.leaves) for space in spaces)])
        spans = list(map(slice, ends, ends[1:]))
        if not self.is_hessian:
            return tuple(whole[:, columns] for columns in spans)
        return tuple(tuple(whole[rows, columns] for columns in spans) for rows in spans)


def _symmetric(pattern: Pattern) -> Pattern:
    entries = pattern.matrix(np.ones(pattern.size))
    return Pattern(pattern.shape, *(entries + entries.T).tocoo().coords)


def _found(find: Callable[[], Any], engine: Engine) -> Pattern | None:
    """None if the function is not NumPy code that wengert can follow."""
    if not engine.calls_numpy_code:
        return None
    try:
        entries = find().tocoo()
    except TraceError:
        return None
    return Pattern(entries.shape, *entries.coords)


def jacobian(problem: Problem, sparsity: Sparsity, mode: str) -> Any:
    with problem.engine.session(problem):
        problem.engine.evaluate(problem)
        return _Compression(problem, problem.y, False).matrix(sparsity, mode)


def gradient_and_hessian(problem: Problem, sparsity: Sparsity) -> tuple[Any, Any]:
    problem.needs_real_scalar = True
    with problem.engine.session(problem):
        compression = _Compression(problem, problem.x, True)
        hessian = compression.matrix(sparsity, "forward")
        return problem.x.derivative(compression.gradient), hessian
