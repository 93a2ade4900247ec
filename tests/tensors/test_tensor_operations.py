"""Each operation on tensors: its value against NumPy, and its gradient against differences."""

import numpy as np
import pytest
from scipy import sparse, special

import wengert as wg
from wengert import Tensor

A = sparse.random_array((4, 3), density=0.6, format="csr", rng=np.random.default_rng(0))
MATRIX = sparse.csr_matrix(A)
PICKS = np.array([[2, 0], [1, 1]])


def case(name, ours, numpy, *shapes):
    return pytest.param(ours, numpy or ours, shapes or [(3, 4)], id=name)


def method(name, numpy):
    return case(name, lambda x: getattr(x, name)(), numpy)


def written_out(x, y):
    out = x * 0
    np.multiply(x, y, out=out, where=np.arange(4) > 0)
    np.add.at(out, ([0, 0], [1, 1]), y[:2])
    np.fill_diagonal(out, y[3])
    return out


CASES = [
    case("arithmetic", lambda x, y: (2 - x) * y / (1 + y) + -x - 3 / x, None, (3, 1), (2, 1, 4)),
    case("powers", lambda x, y: x**3 + x**-1 + x**0.5 + 2**x + x**y, None, (3,), ()),
    case("arrays", lambda x: np.arange(4.0) * x - np.float64(2) * x + [1, 2, 3, 4], None),
    case("remainder", lambda x: (x + 5) % 2 + x // 2, None),
    *(method(name, getattr(np, name)) for name in "exp log sqrt sin cos tan tanh asin".split()),
    case("abs", lambda x: (x - 0.5).abs() + x.sign(), lambda x: abs(x - 0.5) + 1),
    method("sigmoid", special.expit),
    case("relu", lambda x: (x - 0.5).relu(), lambda x: np.maximum(x - 0.5, 0)),
    case("clamp", lambda x: x.clamp(0.3, 0.6), lambda x: x.clip(0.3, 0.6)),
    case("masked_fill", lambda x: x.masked_fill(x > 0.5, 2), lambda x: np.where(x > 0.5, 2, x)),
    case("dot", lambda x, y: x.dot(y), None, (3,), (3,)),
    case("matmul", lambda x, y: x @ y, None, (2, 1, 3, 4), (5, 4, 2)),
    case("bmm", lambda x, y: x.bmm(y), np.matmul, (2, 3, 4), (2, 4, 2)),
    case("einsum", lambda x: wg.einsum("ij,kj", x, x), lambda x: x @ x.T),
    case(
        "sum", lambda x: x.sum(1, keepdim=True) * x.mean(0), lambda x: x.sum(1)[:, None] * x.mean(0)
    ),
    case("axes", lambda x: x.sum(axis=(0, 2), keepdims=True) + x.prod(), None, (2, 3, 2)),
    case("std", lambda x: x.std(1) + x.var(unbiased=False), lambda x: x.std(1, ddof=1) + x.var()),
    case("max", lambda x: x.max(1).values + x.min(), lambda x: x.max(1) + x.min()),
    case("argmax", lambda x: x * x.argmax(0) + x.argmin(), None),
    case("norm", lambda x: x.norm(3, 1), lambda x: np.linalg.norm(x, 3, 1)),
    case(
        "softmax",
        lambda x: x.softmax(1) + x.log_softmax(1).exp(),
        lambda x: 2 * special.softmax(x, 1),
    ),
    case("cumsum", lambda x: x.cumsum(1), None),
    case("topk", lambda x: x.topk(2).values, lambda x: np.sort(x)[:, :1:-1]),
    case("slices", lambda x: x[1:, ::-2] * x[0, 1] + x[..., None][-1, :2, 0], None),
    case("fancy", lambda x: x[[0, 0, 2], 1:] * x[x > 0.5].sum() + x[[]].sum(), None),
    case(
        "gather",
        lambda x: x.gather(1, Tensor(PICKS)),
        lambda x: np.take_along_axis(x[:2], PICKS, 1),
    ),
    case("reshape", lambda x: x.T.reshape(2, -1) * x.reshape((2, 6)), None),
    case(
        "permute", lambda x: x.permute(2, 0, 1).flatten(1), lambda x: x.reshape(6, 4).T, (2, 3, 4)
    ),
    case("expand", lambda x: x.unsqueeze(1).expand(-1, 2, -1), lambda x: np.stack([x, x], 1)),
    case("cat", lambda x: wg.cat([x, 2 * x[:, :1]], 1), lambda x: np.hstack([x, 2 * x[:, :1]])),
    case("chunk", lambda x: wg.stack(x.chunk(2, 1)), lambda x: np.stack(np.split(x, 2, 1))),
    case("iterate", lambda x: sum(row * k for k, row in enumerate(x)), None),
    case("ufuncs", lambda x: np.hypot(x, 1) + special.gammaln(x) + np.add.reduce(x), None),
    case("join", lambda x: np.concatenate([x, np.ones((1, 4)), np.flip(x, axis=0)]), None),
    case("solve", lambda x, y: np.linalg.solve(x + 3 * np.eye(3), y), None, (3, 3), (3,)),
    case("results", lambda x: np.linalg.svd(x).S + np.linalg.slogdet(x[:, :3]).logabsdet, None),
    case("where", lambda x: np.where(x > 0.5, x, np.zeros_like(x)) * np.shape(x)[0], None),
    case("fourier", lambda x: np.fft.fft(x).imag * abs(np.fft.fft(x)), None),
    case("writers", written_out, None, (3, 4), (4,)),
    case("sparse", lambda x: (A @ x) @ A + (MATRIX * x[:, 0])[:, None], None),
]


def differences(f, arrays, k, step=1e-6):
    found = np.zeros_like(arrays[k])
    for index in np.ndindex(found.shape):
        for sign in (1, -1):
            moved = [x.copy() for x in arrays]
            moved[k][index] += sign * step
            found[index] += sign * f(*moved) / (2 * step)
    return found


@pytest.mark.parametrize("is_traced", [False, True], ids=["eager", "jit"])
@pytest.mark.parametrize(("ours", "numpy", "shapes"), CASES)
def test_operation(ours, numpy, shapes, is_traced):
    def step(seed, *tensors):
        y = ours(*tensors)
        y.backward(seed)
        return y

    rng = np.random.default_rng(1)
    run = wg.jit(step, backend="numpy") if is_traced else step
    for _ in range(2):
        arrays = [np.array(rng.uniform(0.1, 0.9, shape)) for shape in shapes]
        expected = numpy(*arrays)
        seed = rng.normal(size=np.shape(expected))
        tensors = [Tensor(x, requires_grad=True) for x in arrays]
        np.testing.assert_allclose(run(seed, *tensors).numpy(), expected, rtol=1e-12, atol=1e-14)
        np.testing.assert_allclose(ours(*map(Tensor, arrays)).numpy(), expected, rtol=1e-12)
        for k, x in enumerate(tensors):
            wanted = differences(lambda *xs, w=seed: np.sum(numpy(*xs) * w), arrays, k)
            assert x.grad.shape == x.shape
            np.testing.assert_allclose(x.grad.numpy(), wanted, rtol=1e-6, atol=1e-6)


def test_dtypes_follow_pytorch():
    single = Tensor(np.ones(2, np.float32), requires_grad=True)
    for other in (2.0, np.float64(2), Tensor(2.0), Tensor([2, 2]), np.array([2, 2])):
        assert (single * other).dtype == np.float32
    assert (np.sqrt(2.0) * single).dtype == np.float32
    (single * Tensor([2.0, 3.0])).sum().backward()
    assert single.grad.dtype == np.float32
    assert single.grad.tolist() == [2, 3]
    assert single.double().dtype == np.float64
    assert not single.long().requires_grad


def test_the_gradient_of_a_complex_tensor_points_uphill():
    z = Tensor([1 + 2j, 3 - 1j], requires_grad=True)
    (z * z).real.sum().backward()
    np.testing.assert_allclose(z.grad.numpy(), 2 * np.conj(z.numpy()))
    z.zero_grad()
    (z * 1j).backward(np.array([1, 1j]))
    np.testing.assert_allclose(z.grad.numpy(), [-1j, 1])


def test_many_indices_and_slices_share_their_programs():
    x = Tensor(np.arange(40.0), requires_grad=True)
    sum(x[k] * x[k + 1 : k + 3].sum() for k in range(38)).backward()
    pairs = np.triu(np.tril(np.ones((40, 40)), 2), 1)
    pairs[38:] = 0
    np.testing.assert_allclose(x.grad.numpy(), (pairs + pairs.T) @ np.arange(40.0))


@pytest.mark.parametrize(
    ("f", "error", "message"),
    [
        (lambda x: x + np.ones(5), ValueError, "broadcast"),
        (lambda x: x + "a", TypeError, "unsupported operand"),
        (lambda x: x[3], IndexError, "out of bounds"),
        (lambda x: x[[0, 7]], IndexError, "out of bounds"),
        (lambda x: x.sum(2), np.exceptions.AxisError, "out of bounds"),
        (lambda x: x.T.view(-1), ValueError, "copy"),
        (lambda x: x.dot(x), ValueError, "1 and 1 axes"),
        (lambda x: x.to("cuda"), ValueError, "cpu"),
        (lambda x: np.linalg.inv(x[:2, :2]), np.linalg.LinAlgError, "Singular"),
        (lambda x: np.cumsum(x, 0, None, x * 1), ValueError, "read-only"),
        (lambda x: special.mathieu_a(0, x), wg.TraceError, "mathieu_a"),
        (np.asarray, wg.TraceError, "nn.Function"),
        (lambda x: special.logsumexp(x), wg.TraceError, "test_tensor_operations"),
        (lambda x: np.zeros((3, 4)).__iadd__(x), wg.TraceError, "plain array"),
        (lambda x: Tensor([x[0, 0], x[0, 1]]), wg.TraceError, "plain array"),
        (lambda x: Tensor("a"), TypeError, "holds numbers"),
        (lambda x: Tensor([1], requires_grad=True), TypeError, "int64 has no gradient"),
    ],
)
def test_bad_input(f, error, message):
    with pytest.raises(error, match=message):
        f(Tensor(np.ones((3, 4)), requires_grad=True))
