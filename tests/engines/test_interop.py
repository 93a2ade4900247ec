"""NumPy functions inside PyTorch and JAX, against closed forms and the same function in each."""

import numpy as np
import pytest
from frameworks import framework
from numpy.testing import assert_allclose, assert_array_equal

import wengert as wg

X = np.array([0.3, -1.2, 2.0])
BATCH = np.array([[1.0, 0.5, -2.0], [0.0, 3.0, 0.25]])


def chain(x):
    y = np.zeros(len(x) - 1)
    for i in range(len(y)):
        y[i] = x[i + 1] * np.sin(x[i])
    return y


class Torch:
    """What the two frameworks have in common, under one set of names."""

    def __init__(self):
        self.xp = framework("torch")
        self.transforms, self.array, self.wrap = self.xp.func, self.xp.tensor, wg.interop.to_torch


class Jax:
    def __init__(self):
        self.transforms, self.xp = framework("jax"), framework("jax.numpy")
        self.array, self.wrap = self.xp.array, wg.interop.to_jax


@pytest.fixture
def torch():
    return framework("torch")


@pytest.fixture
def jax():
    jax = framework("jax")
    # `enable_x64` is of one thread, and a callback may run in another.
    before = jax.config.jax_enable_x64
    jax.config.update("jax_enable_x64", True)
    yield jax
    jax.config.update("jax_enable_x64", before)


@pytest.fixture(params=[Torch, Jax], ids=["torch", "jax"])
def host(request):
    request.getfixturevalue(request.param.__name__.lower())
    return request.param()


def check(found, expected):
    assert type(found) is type(expected)
    assert_allclose(np.asarray(found), np.asarray(expected), atol=1e-12, strict=True)


def summed(f):
    return lambda x: (f(x) ** 2).sum()


COMPOSITIONS = {
    "value": lambda t, f, x, batch: f(x),
    "forward": lambda t, f, x, batch: t.jvp(f, (x,), (batch[0],))[1],
    "reverse": lambda t, f, x, batch: t.vjp(f, x)[1](batch[0, :2])[0],
    "jacfwd": lambda t, f, x, batch: t.jacfwd(f)(x),
    "jacrev": lambda t, f, x, batch: t.jacrev(f)(x),
    "forward of forward": lambda t, f, x, batch: t.jacfwd(t.jacfwd(f))(x),
    "forward of reverse": lambda t, f, x, batch: t.hessian(summed(f))(x),
    "reverse of forward": lambda t, f, x, batch: t.jacrev(t.jacfwd(f))(x),
    "reverse of reverse": lambda t, f, x, batch: t.jacrev(t.grad(summed(f)))(x),
    "third order": lambda t, f, x, batch: t.grad(summed(t.grad(summed(t.grad(summed(f))))))(x / 4),
    "vmap": lambda t, f, x, batch: t.vmap(f, 1)(batch.T),
    "vmap of reverse": lambda t, f, x, batch: t.vmap(t.grad(summed(f)))(batch),
    "reverse of vmap": lambda t, f, x, batch: t.grad(summed(t.vmap(f)))(batch),
}


@pytest.mark.parametrize("name", COMPOSITIONS)
def test_transforms(host, name):
    def native(x):
        return x[1:] * host.xp.sin(x[:-1])

    def apply(f):
        return COMPOSITIONS[name](host.transforms, f, host.array(X), host.array(BATCH))

    check(apply(host.wrap(chain)), apply(native))


def test_trees_keywords_integers_and_constants(host):
    @host.wrap
    def f(model, index, *, power, offset):
        y = model["scale"] * model["x"][index] ** power + offset
        return {"y": y, "where": np.argmax(y), "label": "text", "nothing": None}

    def call(model):
        return f(model, host.array([2, 0]), power=2, offset=np.ones(2))

    model = {"x": host.array(X), "scale": host.array(np.float64(3))}
    found = call(model)
    check(found["y"], host.array(3 * X[[2, 0]] ** 2 + 1))
    assert (int(found["where"]), found["label"], found["nothing"]) == (0, "text", None)
    gradient = host.transforms.grad(lambda model: call(model)["y"].sum())(model)
    check(gradient["x"], host.array(6 * X * [1, 0, 1]))
    check(gradient["scale"], host.array(X[0] ** 2 + X[2] ** 2))


def test_each_framework_keeps_its_complex_convention(host):
    def f(z):
        return z * z * z.conj()

    z, t = host.array(X + 1j * BATCH[0]), host.transforms
    for apply in (lambda f: t.jvp(f, (z,), (1j * z,))[1], lambda f: t.vjp(f, z)[1](z + 1)[0]):
        assert_allclose(apply(host.wrap(f)).tolist(), apply(f).tolist())


def test_single_precision(host):
    x = host.array(X.astype(np.float32))
    gradient = host.transforms.grad(summed(host.wrap(chain)))(x)  # `chain` gives doubles.
    assert gradient.dtype == x.dtype
    expected = host.transforms.grad(summed(lambda x: x[1:] * host.xp.sin(x[:-1])))(x)
    assert_allclose(gradient, expected, rtol=1e-5)


def test_arguments_are_not_written_and_branches_are_followed(host):
    @host.wrap
    def f(x):
        x *= 2
        return x.sum() if x[0] > 0 else (x * x).sum()

    for point, expected in [(X, np.full(3, 2.0)), (-X, -8 * X)]:
        check(host.transforms.grad(f)(x := host.array(point)), host.array(expected))
        assert_array_equal(x, point)


def test_a_random_function_is_refused(host):
    rng = np.random.default_rng(0)
    f = host.wrap(lambda x: np.sum(x * rng.normal(size=3)))
    with pytest.raises(RuntimeError, match="another value"):
        host.transforms.grad(f)(host.array(X))


def test_errors(host):
    x = host.array(X)
    with pytest.raises(IndexError):
        host.wrap(lambda x: x[3])(x)
    with pytest.raises(TypeError, match="must return numbers"):
        host.wrap(lambda x: {x[0]: object()}.values())(x)
    with pytest.raises(wg.TraceError, match="test_interop.py"):
        host.transforms.grad(host.wrap(lambda x: np.frombuffer(x.tobytes()).sum()))(x)
    with pytest.raises(TypeError, match="function"):
        host.wrap(X)


def test_inside_a_torch_model(torch):
    def trained(activation):
        class Middle(torch.nn.Module):
            def forward(self, batch):
                return torch.vmap(activation)(batch)

        torch.manual_seed(0)
        model = torch.nn.Sequential(torch.nn.Linear(3, 4), Middle(), torch.nn.Linear(3, 1)).double()
        optimiser = torch.optim.SGD(model.parameters(), 0.05)
        for _ in range(5):
            optimiser.zero_grad()
            (model(torch.tensor(BATCH)) - 1).square().mean().backward()
            optimiser.step()
        return torch.nn.utils.parameters_to_vector(model.parameters()).detach()

    check(trained(wg.interop.to_torch(chain)), trained(lambda x: x[1:] * x[:-1].sin()))


def test_torchs_own_checks(torch):
    f, x = wg.interop.to_torch(chain), torch.tensor(X, requires_grad=True)
    assert torch.autograd.gradcheck(f, x, check_forward_ad=True)
    assert torch.autograd.gradgradcheck(f, x, check_fwd_over_rev=True)
    with torch.no_grad():
        assert not f(x).requires_grad


def test_a_tensor_may_be_overwritten_only_as_torch_allows(torch):
    f, x = wg.interop.to_torch(np.square), torch.tensor(X, requires_grad=True)
    f(x).mul_(3).sum().backward()
    check(x.grad, torch.tensor(6 * X))
    y = f(operand := x * 1)
    operand += 1
    with pytest.raises(RuntimeError, match="inplace"):
        y.sum().backward()


def test_inside_a_jitted_jax_model(jax):
    def trained(activation):
        def loss(weights):
            return ((jax.vmap(activation)(BATCH @ weights["in"]) @ weights["out"] - 1) ** 2).mean()

        def step(weights, _):
            value, gradient = jax.value_and_grad(loss)(weights)
            return jax.tree.map(lambda w, g: w - 0.01 * g, weights, gradient), value

        start = {"in": np.cos(np.arange(12.0)).reshape(3, 4), "out": X}
        return jax.jit(lambda weights: jax.lax.scan(step, weights, length=5)[1])(start)

    check(trained(wg.interop.to_jax(chain)), trained(lambda x: x[1:] * jax.numpy.sin(x[:-1])))


def test_jit_of_a_second_derivative(jax):
    found = jax.jit(jax.hessian(wg.interop.to_jax(lambda x: np.sum(x**3))))(X)
    assert_allclose(found, np.diag(6 * X))


def test_jax_in_single_precision(jax):
    jax.config.update("jax_enable_x64", False)
    f = wg.interop.to_jax(lambda x: np.sum(x**3 * np.ones(3)))
    for gradient in (jax.grad(f), jax.jit(jax.grad(f))):
        expected = np.float32(3 * X**2)
        assert_allclose(np.asarray(gradient(X)), expected, rtol=1e-6, strict=True)


def test_an_array_of_the_framework_is_refused_with_the_engine_to_use(host):
    engine = type(host).__name__.lower()
    with pytest.raises(TypeError, match=f"use NumPy's arrays, and engine='{engine}'"):
        wg.grad(host.xp.sum)(host.array(X))
    assert_array_equal(wg.grad(host.xp.sum, engine=engine)(X), np.ones(3))
