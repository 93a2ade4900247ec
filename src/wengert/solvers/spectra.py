"""`eigsh`, `eigs`, `lobpcg` and `svds`.

A program may compute a value twice, once for itself and once for its derivative. The signs of the
vectors must then agree, so those that SciPy would leave to chance are fixed.
"""

from __future__ import annotations

import operator
from functools import partial
from typing import Any

import numpy as np
from scipy.linalg import eigh, lu_factor, lu_solve
from scipy.sparse import eye_array, linalg

from wengert.capture import attributes, kinds
from wengert.ir import ArrayType, Atom, Const
from wengert.library.operands import atom
from wengert.library.sparse.objects import is_sparse
from wengert.library.tracer import Unsupported
from wengert.library.values import new_array
from wengert.primitives import elementwise as el
from wengert.primitives.buffers import Concatenate, read_row, slice_along, static
from wengert.primitives.control import loop
from wengert.primitives.linear_maps import matrix_transpose
from wengert.primitives.spectral import algebra as la
from wengert.primitives.structure import broadcast
from wengert.primitives.triangles import conjugate_transpose
from wengert.solvers.callbacks import Argument
from wengert.solvers.calls import Call, solver
from wengert.solvers.eigenpairs import eigenpairs
from wengert.solvers.implicit import in_place_of
from wengert.solvers.inverses import converged
from wengert.solvers.linear_operators import LinearMap, Operand, adjoint, length
from wengert.solvers.programs import Emitter

# Without vectors or a shift, ARPACK leaves the value that was most wanted last.
_ORDERS: dict[str, Any] = {"LM": np.abs, "SM": lambda w: -np.abs(w), "SA": np.negative}


def _hermitian_part(times: Emitter, v: Atom) -> Atom:
    """A solver takes its matrix to be Hermitian, so only that part of a change counts."""
    return (times(v) + adjoint(times, v.type, v)) * 0.5


def _on_parts(times: Emitter, v: Atom) -> Atom:
    """A real map, on a complex vector."""
    return el.make_complex(times(el.real(v)), times(el.imag(v)))


def _pencil(
    call: Call, A: Operand, name: str, dtype: np.dtype[Any], is_hermitian: bool = True
) -> list[Emitter]:
    if A.shape[0] != A.shape[1]:
        raise ValueError("the matrix is not square")
    found: list[Emitter] = [el.identity, el.identity]
    for k, operand in enumerate([A] if call[name] is None else [A, Operand(call, name)]):
        if operand.shape != A.shape or (operand.dtype.kind == "c" and dtype.kind != "c"):
            raise ValueError("the matrices do not match")
        times = operand.times(dtype)
        is_symmetrised = is_hermitian and operand.is_transposable(dtype)
        found[k] = partial(_hermitian_part, times) if is_symmetrised else times
        operand.hand_over(dtype)
    return found


def _slack(tolerance: Atom, dtype: np.dtype[Any]) -> Atom:
    return el.maximum(10 * tolerance, float(np.finfo(dtype).eps) ** 0.375)


def _inexact(operand: Operand) -> np.dtype[Any]:
    return np.result_type(operand.dtype, np.float32)


def _fix_the_start(call: Call, method: str, *arguments: Any) -> bool:
    """Whether the signs of the vectors were left to chance. A generator draws rows by `method`."""
    ev, seeds = call.ev, [name for name in ("rng", "random_state") if name in call.defaults]
    is_free = all(call[name] is None for name in ("v0", *seeds))
    for name in seeds:
        if not issubclass(kinds.type_of(call[name]), int | np.integer):
            if (generator := call.given.pop(name, None)) is not None and call["v0"] is None:
                call.given["v0"] = ev.call(attributes.get(ev, generator, method), arguments)[-1]
    if seeds and all(call[name] is None for name in seeds):
        call.given[seeds[0]] = 0
    return is_free


def _aligned(columns: Atom) -> Atom:
    """With the signs or phases that make their products with one fixed vector positive."""
    probe = np.random.default_rng(0).uniform(0, 1, (1, static(columns.shape[0]))) ** 4
    overlaps = la.first_row(la.product(Const(probe, columns.dtype), columns))
    if not columns.is_complex:
        return el.select(la.by_column(overlaps < 0, columns), -columns, columns)
    overlaps = el.select(el.equal(overlaps, 0), 1, overlaps)
    return la.scaled_columns(
        la.scaled_columns(columns, el.conjugate(overlaps)), 1 / el.absolute(overlaps)
    )


def _orthogonal(w: Any, v: Any, M: Any) -> Any:
    """A complex solver's vectors for one repeated value need not be orthogonal. These are."""
    v, noise = np.array(v), np.finfo(w.dtype).eps ** 0.75 * abs(w).max()
    for j in range(len(w)) if np.iscomplexobj(v) else ():
        for i in np.flatnonzero(abs(w[:j] - w[j]) <= noise):
            u = v[:, i] if M is None else linalg.aslinearoperator(M).matvec(v[:, i])
            v[:, j] -= v[:, i] * (np.vdot(u, v[:, j]) / np.vdot(u, v[:, i]))
    return v


def _started(given: dict[str, Any], takes_seed: bool = True) -> dict[str, Any]:
    """Older releases take no seed, and `eigsh` passes none on for a complex matrix."""
    if given.get("v0") is None and not (takes_seed and "rng" in given):
        given["v0"] = np.random.default_rng(0).uniform(-1, 1, given["A"].shape[0])
    return given


def _eigs(return_eigenvectors: Any = True, **given: Any) -> tuple[Any, Any]:
    w, v = linalg.eigs(**_started(given))
    if return_eigenvectors:
        return w, v
    if given["A"].dtype.kind != "c":  # The two runs may keep different halves of a conjugate pair.
        w, v = np.hstack([w, w.conj()]), np.hstack([v, v.conj()])
    alone = linalg.eigs(**given, return_eigenvectors=False)
    return alone, v[:, np.argmin(abs(alone[:, None] - w), axis=1)]


def _eigsh(return_eigenvectors: Any = True, **given: Any) -> tuple[Any, Any, Any]:
    """The values, the vectors, and orthogonal vectors."""
    w, v = linalg.eigsh(**_started(given, given["A"].dtype.kind != "c"))
    order = np.arange(len(w))
    if not return_eigenvectors and np.iscomplexobj(v) and len(w) > 1:
        order[np.argsort(linalg.eigsh(**given, return_eigenvectors=False))] = np.argsort(w)
    elif not return_eigenvectors and given.get("sigma") is None:
        order = np.argsort(_ORDERS.get(given.get("which", "LM"), np.positive)(w), kind="stable")
    return w[order], v[:, order], _orthogonal(w[order], v[:, order], given.get("M"))


def _inverse(call: Call, dtype: np.dtype[Any], n: int) -> Emitter | None:
    """`(A - σ M)⁻¹`, or `M⁻¹` if there is no shift. SciPy and the derivatives share its factors."""
    ev, A, M, sigma = call.ev, call["A"], call["M"], call["sigma"]
    name = "Minv" if sigma is None else "OPinv"
    if call[name] is not None:
        return Operand(call, name).as_preconditioner(n, dtype)
    matrices = [M] if sigma is None else [A] if M is None else [A, M]
    if not all(is_sparse(x) or issubclass(kinds.type_of(x), np.ndarray) for x in matrices):
        return None
    if sigma is None:
        shifted = M
    else:
        shifted = ev.call(_shifted, [A, M, sigma, all(map(is_sparse, matrices))])
    # Of the complex inverse for a real matrix, ARPACK takes only one part.
    is_shared = dtype.kind == "c" or sigma is None or not atom(sigma).is_complex
    dtype = dtype if is_shared else np.result_type(dtype, 1j)
    if is_sparse(shifted):
        factors = ev.call(linalg.splu, [ev.call(attributes.get(ev, shifted, "astype"), [dtype])])
        solve = attributes.get(ev, factors, "solve")
    else:
        factors = ev.call(lu_factor, [new_array(atom(ev.call(np.asarray, [shifted]), dtype))])
        solve = ev.call(partial, [lu_solve, factors])
    if not is_shared:
        return call.traced(solve, Argument(ArrayType((n,), dtype))).emit
    call.given[name] = ev.call(linalg.LinearOperator, [(n, n), solve], {"dtype": dtype})
    return Operand(call, name).as_preconditioner(n, dtype)


def _shifted(A: Any, M: Any, sigma: Any, is_sparse: bool) -> Any:
    if M is None:
        M = eye_array(A.shape[0], dtype=A.dtype) if is_sparse else np.eye(A.shape[0], dtype=A.dtype)
    return A - sigma * M


@solver(linalg.eigsh)
def _by_arpack(call: Call) -> Any:
    A, k, is_shifted = (
        Operand(call, "A"),
        operator.index(call.option("k")),
        call["sigma"] is not None,
    )
    n, dtype = A.shape[0], _inexact(A)
    if k >= n and A.is_matrix and not is_sparse(A.thing):
        keywords = {"b": call["M"], "eigvals_only": not call.option("return_eigenvectors")}
        return call.ev.call(eigh, [call["A"]], keywords)
    if not 0 < k < n - (dtype.kind == "c"):
        raise ValueError("k is out of range")
    inverse = _inverse(call, dtype, n)
    times = _pencil(call, A, "M", dtype)
    is_free = _fix_the_start(call, "uniform", -1.0, 1.0, (2, n))
    example = np.zeros(k, el.real_dtype(dtype)), *np.zeros((2, n, k), dtype)
    w, v, orthogonal = map(atom, call.run(lambda: example, through=_eigsh))
    w, exact = eigenpairs(
        w,
        orthogonal,
        _slack(call.number("tol", 0), dtype),
        [*times, inverse] if inverse else times,
        call.ev.mode.masked,
        is_shifted=is_shifted and inverse is not None,
        buckles=is_shifted and call.option("mode") == "buckling",
    )
    if not call.option("return_eigenvectors"):
        return new_array(w)
    v = in_place_of(el.stop_gradient(v), exact)
    return new_array(w), new_array(_aligned(v) if is_free else v)


@solver(linalg.eigs)
def _unsymmetric(call: Call) -> Any:
    A, k = Operand(call, "A"), operator.index(call.option("k"))
    n, dtype = A.shape[0], _inexact(A)
    if not 0 < k < n - 1:
        raise ValueError("k is out of range")
    is_given, inverse = call["OPinv"] is not None, _inverse(call, dtype, n)
    times = [*_pencil(call, A, "M", dtype, is_hermitian=False), *filter(None, [inverse])]
    if dtype.kind != "c":
        is_complex = call["sigma"] is not None and atom(call["sigma"]).is_complex
        count = 2 if is_complex and not is_given else 3  # Our own inverse is then complex already.
        times[:count] = [partial(_on_parts, real) for real in times[:count]]
    is_free = _fix_the_start(call, "uniform", -1.0, 1.0, (2, n))
    example = tuple(np.zeros(shape, np.result_type(dtype, 1j)) for shape in (k, (n, k)))
    w, v = map(atom, call.run(lambda: example, through=_eigs))
    slack = _slack(call.number("tol", 0), dtype)
    w, v = eigenpairs(w, v, slack, times, call.ev.mode.masked, is_hermitian=False)
    if not call.option("return_eigenvectors"):
        return new_array(w)
    return new_array(w), new_array(_aligned(v) if is_free else v)


@solver(linalg.lobpcg)
def _by_lobpcg(call: Call) -> Any:
    options = call.options("verbosityLevel", "retLambdaHistory", "retResidualNormsHistory")
    if any(options.values()) or call["Y"] is not None:
        raise Unsupported("it has constraints, or reports on its iterations")
    A, X = Operand(call, "A"), call.array("X")
    n, dtype = A.shape[0], np.result_type(_inexact(A), X.dtype)
    if X.ndim != 2 or X.shape[0] != n or not X.is_inexact:
        raise ValueError("the first guess does not match")
    times = _pencil(call, A, "B", dtype)
    if call["M"] is not None:
        times.append(Operand(call, "M").as_preconditioner(n, dtype))
    k = static(X.shape[1])
    w, v = map(atom, call.run(lambda: (np.zeros(k, el.real_dtype(dtype)), np.zeros((n, k), dtype))))
    rows, values = matrix_transpose(el.stop_gradient(v)), el.convert(el.stop_gradient(w), dtype)
    allowed = 10 * call.number("tol", n * float(np.finfo(dtype).eps) ** 0.5)

    def judged(j: Atom, ok: Atom) -> list[Atom]:
        x, value = read_row(rows, j), broadcast(read_row(values, j), (n,))
        return [ok & (length(times[0](x) - value * times[1](x)) <= allowed)]

    (ok,), masked = loop(k, [el.TRUE], judged), call.ev.mode.masked
    aids = [X, *(LinearMap.of(ArrayType((n,), dtype), times[2], masked)[1] if times[2:] else ())]
    pairs = eigenpairs(w, v, Const(1.0), times, masked, is_shifted=len(times) > 2)
    return tuple(new_array(converged(x, ok, aids)) for x in pairs)


def _svds(return_singular_vectors: Any = True, **given: Any) -> Any:
    return linalg.svds(**given)


@solver(linalg.svds)
def _singular(call: Call) -> Any:
    """Each `(u, v)` is an eigenvector of `[[0, A], [Aᴴ, 0]]`, and its singular value the value."""
    A, k, wanted = (
        Operand(call, "A"),
        operator.index(call.option("k")),
        call.option("return_singular_vectors"),
    )
    (m, n), dtype = A.shape, _inexact(A)
    if not 0 < k <= min(m, n) or wanted not in (True, False, "u", "vh"):
        raise ValueError("an option is out of range")
    times = A.times(dtype)
    A.hand_over(dtype, with_adjoint=True)

    def doubled(z: Atom) -> Atom:
        u, v = slice_along(z, 0, 0, m), slice_along(z, 0, m, n)
        return Concatenate(0)(times(v), adjoint(times, v.type, u))

    size = m if call.option("solver") == "propack" else min(m, n)
    is_free = _fix_the_start(call, "standard_normal", (1, size))
    example = np.zeros((m, k), dtype), np.zeros(k, el.real_dtype(dtype)), np.zeros((k, n), dtype)
    u, s, vh = map(atom, call.run(lambda: example, through=_svds))
    s, z = eigenpairs(
        s,
        Concatenate(0)(u, conjugate_transpose(vh)),
        _slack(call.number("tol", 0), dtype),
        [doubled, el.identity],
        call.ev.mode.masked,
    )
    if not wanted:
        return new_array(s)
    z = _aligned(z) if is_free else z
    left, right = slice_along(z, 0, 0, m), conjugate_transpose(slice_along(z, 0, m, n))
    return (
        None if wanted == "vh" else new_array(left),
        new_array(s),
        None if wanted == "u" else new_array(right),
    )
