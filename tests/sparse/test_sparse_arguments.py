"""A sparse matrix as the argument or the result of each operator."""

import copy
import pickle
from dataclasses import dataclass

import cloudpickle
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sparse_checks import CLASSES, by_name

import wengert as wg

# Unsorted, with a stored zero at (0, 3), an empty row and an empty column.
DATA, INDICES, INDPTR = [2.0, 0.0, -1.0, 3.0, 0.5], [1, 3, 0, 3, 1], [0, 3, 3, 5]
U, V = np.array([1.0, -2.0, 3.0]), np.array([2.0, 3.0, 5.0, 7.0])
W = np.arange(1.0, 13.0).reshape(3, 4)


def untidy(data=DATA, indices=INDICES, indptr=INDPTR):
    return sparse.csr_array((np.array(data), np.array(indices), np.array(indptr)), shape=(3, 4))


def stored(A):
    """Where the matrix has entries, zero or not."""
    if A.format == "dia":
        return type(A)((np.ones(A.data.shape), A.offsets), A.shape).toarray() > 0
    found = np.zeros(A.shape, bool)
    found[A.tocoo().coords] = True
    return found


def state(A):
    """All but the flags that SciPy caches."""
    return pickle.dumps({name: x for name, x in vars(A).items() if not name.startswith("_has")})


def f(A):
    return U @ np.sin(A @ V)


def gradient(A):
    return np.outer(U * np.cos(A.toarray() @ V), V) * stored(A)


def hessian(A):
    rows = np.diag(-U * np.sin(A.toarray() @ V))
    return np.einsum("ik,j,l,ij,kl->ijkl", rows, V, V, stored(A), stored(A))


def assert_like(found, A, expected):
    assert type(found) is type(A)
    assert_array_equal(stored(found), stored(A))
    assert_allclose(found.toarray(), expected, rtol=1e-12, atol=1e-14)


@pytest.mark.parametrize("cls", CLASSES, ids=by_name)
def test_every_class_under_every_operator(cls):
    A, direction = cls(untidy()), sparse.coo_array(np.triu(W))
    before, along = state(A), np.triu(W) * stored(A)
    product = np.tensordot(hessian(A), along)

    value, found = wg.value_and_grad(f)(A)
    assert value == pytest.approx(U @ np.sin(untidy().toarray() @ V))
    assert_like(found, A, gradient(A))
    assert wg.pushforward(f)(A, direction) == pytest.approx(np.sum(gradient(A) * along))
    assert_like(wg.hvp(f)(A, direction), A, product)
    assert_like(wg.hvp(f)(A, np.triu(W)), A, product)
    assert_allclose(wg.hessian(f)(A), hessian(A), atol=1e-13)
    assert_like(wg.jacobian(f, mode="forward")(A), A, gradient(A))
    assert_like(wg.vjp(f, A)[1](2.0)[0], A, 2 * gradient(A))
    assert wg.linearize(f, A)[1](direction) == pytest.approx(np.sum(gradient(A) * along))
    assert_like(wg.prepare(wg.grad(f), 2 * A, backend="numpy")(A), A, gradient(A))
    assert state(A) == before


@pytest.mark.parametrize("index_type", [np.int32, np.int64])
@pytest.mark.parametrize("cls", [sparse.csr_array, sparse.csr_matrix], ids=by_name)
def test_the_gradient_keeps_the_order_of_storage_and_owns_its_arrays(cls, index_type):
    A = cls(untidy())
    A.indices, A.indptr = A.indices.astype(index_type), A.indptr.astype(index_type)
    g = wg.prepare(wg.grad(f), A)
    spoiled = g(A)
    spoiled.sort_indices()
    spoiled.data[:] = 0
    found = g(A)
    assert_array_equal(found.indices, np.array(INDICES, index_type), strict=True)
    assert_allclose(found.data, gradient(A)[[0, 0, 0, 2, 2], INDICES])


@pytest.mark.parametrize(
    "A",
    [
        untidy(indices=[1, 3, 1, 3, 3]),
        sparse.coo_matrix((DATA, ([2, 0, 2, 0, 2], [3, 1, 3, 0, 3])), (3, 4)),
    ],
    ids=["csr", "coo"],
)
def test_duplicates_are_summed_first(A):
    before = state(A)
    found = wg.grad(lambda A: np.sum(A.data**2))(A)
    assert_like(found, A, 2 * A.toarray())
    assert found.nnz == stored(A).sum() and state(A) == before


def test_the_padding_of_a_diagonal_is_data_too():
    A = sparse.dia_array((W[:2], [1, -1]), (3, 4))
    value, found = wg.value_and_grad(lambda A: np.sum(A.data**2))(A)
    assert value == np.sum(W[:2] ** 2)
    assert_array_equal(found.data, 2 * W[:2])


def test_a_dok_matrix_keeps_its_order():
    A = sparse.dok_array((3, 4))
    A[2, 1], A[0, 3], A[1, 0] = 1.0, 2.0, 3.0
    found = wg.grad(lambda A: np.array(list(A.values())) @ U + A.tocoo().data[0])(A)
    assert list(found.items()) == [((2, 1), 2.0), ((0, 3), -2.0), ((1, 0), 3.0)]


@pytest.mark.parametrize("shape", [(3, 4), (0, 4), (3, 0)])
@pytest.mark.parametrize("format", ["csr", "csc", "coo", "dia", "lil"])
def test_a_matrix_without_entries(format, shape):
    A = sparse.coo_array(shape).asformat(format)

    def h(A, x):
        return np.sum(np.cos((A.T @ A.tocsr() + 2 * A.tocsc().T @ A) @ x)) + A.sum() + x @ x

    x = np.ones(shape[1])
    by_matrix, by_vector = wg.prepare(wg.grad(h, (0, 1)), A, x)(A, x)
    assert_like(by_matrix, A, np.zeros(shape))
    assert_array_equal(by_vector, 2 * x)


@pytest.mark.parametrize("format", ["csr", "dia", "lil"])
def test_integers_are_differentiated_as_floats(format):
    A = untidy([2, 4, -1, 3, 1]).asformat(format)
    before = state(A)
    assert_like(wg.grad(f)(A), A, gradient(A))
    assert_like(wg.prepare(wg.grad(f), 0.5 * A, backend="numpy")(A), A, gradient(A))
    assert state(A) == before


@pytest.mark.parametrize("dtype", [np.float32, np.complex64, np.complex128])
def test_the_gradient_has_the_dtype_of_the_matrix(dtype):
    A = untidy(np.array(DATA, dtype) * (1 + 2j if np.dtype(dtype).kind == "c" else 1))
    found = wg.grad(lambda A: np.sum(abs(A @ V) ** 2))(A)
    assert found.dtype == dtype
    assert_allclose(found.toarray(), 2 * np.outer(A @ V, V) * stored(A), rtol=1e-6)


@dataclass
class Model:
    weights: dict
    incidence: sparse.csr_array


def test_matrices_in_containers():
    A, B = untidy(), sparse.dok_matrix(untidy())
    model = Model({"a": A, "b": [B]}, untidy([1, 1, -1, 1, -1]))
    found = wg.grad(lambda m: f(m.weights["a"]) * m.incidence.sum() + f(m.weights["b"][0]))(model)
    assert_like(found.weights["a"], A, gradient(A))
    assert_like(found.weights["b"][0], B, gradient(B))
    assert found.incidence is None


def test_the_methods_of_a_subclass_are_called():
    class Doubled(sparse.csr_array):
        def __matmul__(self, x):
            return 2 * super().__matmul__(x)

    found = wg.grad(lambda A: U @ (A @ V))(Doubled(untidy()))
    assert_allclose(found.toarray(), 2 * np.outer(U, V) * stored(untidy()))


def test_writes_to_the_argument_do_not_reach_the_caller():
    def h(A):
        A.data **= 2
        A[0, 1] = 1.0
        A *= 3
        A.sort_indices()
        return A.sum()

    A = untidy()
    assert_array_equal(wg.grad(h)(A).data, [0, 0, -6, 18, 3])
    assert A.data.tolist() == DATA and A.indices.tolist() == INDICES


def squared(x):
    return sparse.csr_array((x**2, INDICES, INDPTR), shape=(3, 4))


@pytest.mark.parametrize(
    "w", [W, W.tolist(), sparse.csc_matrix(np.triu(W)), sparse.coo_array((3, 4))], ids=by_name
)
def test_a_sparse_result_takes_any_cotangent(w):
    x, dense = np.array(DATA), w.toarray() if sparse.issparse(w) else W
    value, pulled = wg.value_and_pullback(squared)(x, w)
    assert_like(value, untidy(), untidy(x**2).toarray())
    assert_allclose(pulled, 2 * x * dense[[0, 0, 0, 2, 2], INDICES])


def test_the_derivatives_of_a_sparse_result():
    x = np.array(DATA)
    slopes = [untidy(2 * x * v).toarray() for v in np.eye(5)]
    assert_like(wg.jvp(squared, [x], [np.ones(5)])[1], untidy(), sum(slopes))
    assert_like(wg.derivative(lambda t: squared(t * x))(1.0), untidy(), untidy(2 * x**2).toarray())
    for mode in ("forward", "reverse"):
        assert_allclose(wg.jacobian(squared, mode=mode)(x), np.stack(slopes, -1))


def test_an_entry_that_cancels_leaves_the_value_but_not_the_derivative():
    A, B = untidy(), sparse.csr_array(([2.0], ([0], [1])), (3, 4))
    value, pushed = wg.value_and_pushforward(lambda A: A - B)(A, W)
    assert value.nnz == (A - B).nnz == 3
    assert_like(pushed, A, W * stored(A))


@pytest.mark.parametrize("format", ["csr", "dia", "lil"])
def test_batched_directions(format):
    A = untidy().asformat(format)
    directions = np.stack([W, np.triu(W)])
    expected = np.tensordot(directions, gradient(A))
    for given in (directions, list(map(sparse.coo_array, directions))):
        assert_allclose(wg.pushforward(f, batched=True)(A, given), expected)
    pulled = wg.pullback(lambda A: A @ V, batched=True)(A, np.eye(3))
    for row, found in zip(np.eye(3), pulled, strict=True):
        assert_like(found, A, np.outer(row, V) * stored(A))


def test_a_direction_of_another_shape_is_an_error():
    with pytest.raises(ValueError, match=r"has shape \(4, 3\), and must have shape \(3, 4\)"):
        wg.pushforward(f)(untidy(), untidy().T)


def test_vmap_over_the_values_on_one_pattern():
    batch = np.random.default_rng(0).normal(size=(3, 5))
    mapped = wg.prepare(wg.vmap(wg.grad(lambda x: f(squared(x)))), batch)
    expected = [2 * x * gradient(untidy(x**2))[[0, 0, 0, 2, 2], INDICES] for x in batch]
    assert_allclose(mapped(batch), expected)
    assert "run as a loop" not in str(wg.explain(mapped))
    for x, found in zip(batch, wg.vmap(squared)(batch), strict=True):
        assert_like(found, untidy(), untidy(x**2).toarray())


def test_a_gradient_for_each_example():
    A = untidy()
    found = wg.vmap(wg.grad(lambda A, x: U @ (A @ x)), in_axes=(None, 0))(A, W)
    for x, each in zip(W, found, strict=True):
        assert_like(each, A, np.outer(U, x) * stored(A))


@pytest.mark.parametrize("format", ["csr", "dok"])
def test_stop_gradient(format):
    A = untidy().asformat(format)
    assert_like(wg.grad(lambda A: A.multiply(wg.stop_gradient(A)).sum())(A), A, A.toarray())
    assert wg.stop_gradient(A) is not A


def test_a_gradient_is_a_matrix_like_any_other():
    A = untidy()
    found = wg.grad(lambda A: wg.grad(f)(A).multiply(W).sum())(A)
    assert_like(found, A, np.tensordot(hessian(A), W))


@pytest.mark.parametrize("form", ["frule", "rrule"])
def test_a_rule_takes_and_returns_matrices(form):
    def cubed(A):
        return pickle.loads(pickle.dumps(A)).power(3)

    if form == "frule":
        wg.frule(cubed)(lambda tangents, A: (cubed(A), 3 * A.power(2).multiply(tangents[0])))
    else:
        wg.rrule(cubed)(lambda A: (cubed(A), lambda dy: (3 * A.power(2).multiply(dy),)))
    A = untidy()
    slope = 3 * A.toarray() ** 2
    assert_like(wg.grad(lambda A: U @ cubed(A) @ V)(A), A, np.outer(U, V) * slope)
    assert_allclose(wg.pushforward(cubed)(A, W).toarray(), W * slope)


@pytest.mark.filterwarnings("ignore::wengert.RetraceWarning")
@pytest.mark.parametrize("backend", ["numpy", "native"])
def test_the_pattern_may_change_between_calls(backend):
    A = untidy()
    g = wg.prepare(wg.grad(f), A, backend=backend)
    moved, fewer = untidy(indptr=[0, 2, 3, 5]), untidy(DATA[:3], INDICES[:3], [0, 1, 2, 3])
    for given in (A, moved, fewer, A.tocsc(), A):
        assert_like(g(given), given, gradient(given))
    A.indices[0] = 2
    assert_like(g(A), A, gradient(A))
    assert_like(cloudpickle.loads(cloudpickle.dumps(g))(A), A, gradient(A))


@pytest.mark.parametrize("other", [untidy().T, untidy().astype(complex), W], ids=by_name)
def test_another_shape_or_dtype_is_a_signature_error(other):
    g = wg.prepare(wg.grad(f), untidy(), backend="numpy")
    with pytest.raises(wg.SignatureError, match=r"csr_array of float64 with shape \(3, 4\)"):
        g(other)


def spoiled(format, **fields):
    A = untidy().asformat(format)
    vars(A).update({name: np.array(value) for name, value in fields.items()})
    return A


@pytest.mark.parametrize(
    ("A", "problem"),
    [
        (spoiled("csr", indices=[1, 3, 0, 4, 1]), "out of range"),
        (spoiled("csr", indices=[1, 3, 0, -1, 1]), "out of range"),
        (spoiled("csc", indices=[1, 3, 0, 2, 1]), "out of range"),
        (spoiled("csr", indptr=[0, 4, 3, 5]), "decreases"),
        (spoiled("csr", indptr=[0, 3, 3, 6]), "does not fit"),
        (spoiled("csr", indptr=[0, 3, 5]), "does not fit"),
        (spoiled("csr", data=[1.0, 2.0]), "differ in length"),
        (spoiled("csr", indices=[1.0, 3.0, 0.0, 3.0, 1.0]), "integers"),
        (spoiled("coo", coords=[[0, 0, 0, 2, 3], INDICES]), "out of range"),
        (spoiled("dia", offsets=[0, 0, 1, 3]), "repeated"),
    ],
)
def test_a_malformed_matrix_is_an_error(A, problem):
    sound = untidy().asformat(A.format)
    prepared = wg.prepare(wg.grad(f), sound, backend="numpy")
    for call in (prepared, lambda A: wg.grad(lambda x: np.sum(A @ x))(V)):
        with pytest.raises(ValueError, match=problem):
            call(copy.copy(A))


def test_malformed_arrays_are_an_error_before_anything_reads_them():
    with pytest.raises(ValueError, match="out of range"):
        wg.grad(lambda x: f(sparse.csr_array((x, [0, 9], [0, 1, 2, 2]), (3, 4))))(np.ones(2))
