"""Each layer and loss against its definition in NumPy, and finite differences of that."""

import math

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from scipy import signal, stats

import wengert as wg
from wengert import nn
from wengert.nn import functional as F

rng = np.random.default_rng(0)


def normal(*shape):
    return rng.normal(size=shape)


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def softmax(x, axis=-1):
    return np.exp(x) / np.exp(x).sum(axis, keepdims=True)


def correlated(x, weight, bias, groups=1):
    inputs = np.split(x, groups, axis=1)
    each = [
        [signal.correlate(sample, kernel, "valid", "direct")[0] + b for sample in part]
        for part, kernels, biases in zip(inputs, np.split(weight, groups), np.split(bias, groups))
        for kernel, b in zip(kernels, biases)
    ]
    return np.swapaxes(each, 0, 1)


def dilated_conv1d(x, weight, bias):
    spread = np.zeros((*weight.shape[:2], 5))
    spread[..., ::2] = weight
    return correlated(np.pad(x, [(0, 0), (0, 0), (2, 2)]), spread, bias, groups=2)[..., ::2]


def reflected_conv2d(x, weight, bias):
    return correlated(np.pad(x, [(0, 0), (0, 0), (1, 1), (0, 1)], "reflect"), weight, bias)


def boxes(x, fill):
    """Of 3 by 3 at a stride of 2, after a padding of 1."""
    padded = np.pad(x, [(0, 0), (0, 0), (1, 1), (1, 1)], constant_values=fill)
    return sliding_window_view(padded, (3, 3), (2, 3))[:, :, ::2, ::2]


def lstm(x, h, c, w_ih, w_hh, b_ih, b_hh):
    i, f, g, o = np.split(x @ w_ih.T + b_ih + h @ w_hh.T + b_hh, 4, -1)
    c = sigmoid(f) * c + sigmoid(i) * np.tanh(g)
    return sigmoid(o) * np.tanh(c), c


def gru(x, h, w_ih, w_hh, b_ih, b_hh):
    (xr, xz, xn), (hr, hz, hn) = (
        np.split(x @ w_ih.T + b_ih, 3, -1),
        np.split(h @ w_hh.T + b_hh, 3, -1),
    )
    z = sigmoid(xz + hz)
    return ((1 - z) * np.tanh(xn + sigmoid(xr + hr) * hn) + z * h,)


def unrolled(cell, sequence, states, parameters):
    outputs = []
    for x in sequence:
        states = cell(x, *states, *parameters)
        outputs.append(states[0])
    return np.array(outputs), *states


def two_lstms(x, *parameters):
    zeros = np.zeros((2, len(x), 3))
    x, *first = unrolled(lstm, x.swapaxes(0, 1), zeros, parameters[:4])
    x, *second = unrolled(lstm, x, zeros, parameters[4:])
    return x.swapaxes(0, 1), *map(np.stack, zip(first, second))


def gru_both_ways(x, h, *parameters):
    forward, last = unrolled(gru, x, h[:1], parameters[:4])
    backward, first = unrolled(gru, x[::-1], h[1:], parameters[4:])
    return np.concatenate([forward, backward[::-1]], -1), np.stack([last, first])


def attention(query, key, value, padding, in_weight, in_bias, out_weight, out_bias):
    q, k, v = [
        (x @ weight.T + bias).reshape(*x.shape[:2], 2, 3)
        for x, weight, bias in zip(
            (query, key, value), np.split(in_weight, 3), np.split(in_bias, 3)
        )
    ]
    scores = np.einsum("qnhd,knhd->nhqk", q, k) / math.sqrt(3)
    shares = softmax(np.where(padding[:, None, None], -np.inf, scores))
    mixed = np.einsum("nhqk,knhd->qnhd", shares, v).reshape(query.shape)
    return mixed @ out_weight.T + out_bias, shares.mean(1)


def standardised(x, axes):
    return (x - x.mean(axes, keepdims=True)) / np.sqrt(x.var(axes, keepdims=True) + 1e-5)


def smoothed_entropy(x, classes):
    kept = classes != 1
    shares = (0.8 * np.eye(4)[classes] + 0.05) * WEIGHTS
    return -np.sum((shares * np.log(softmax(x)))[kept]) / WEIGHTS[classes[kept]].sum()


def binary_entropy(p, y):
    return -np.mean(y * np.log(p) + (1 - y) * np.log(1 - p))


X, Y, SIGNALS, IMAGES = normal(5, 4), normal(5, 4), normal(2, 4, 7), normal(2, 2, 5, 4)
P, Q, CLASSES, WEIGHTS = softmax(X), softmax(Y), np.array([2, 0, 1, 1, 3]), np.arange(1.0, 5)
ROWS, PADDING = np.arange(5), np.arange(4) >= np.array([[4], [2]])

# The layer, its definition from its arguments and then its parameters, and the arguments.
CASES = {
    "linear": (nn.Linear(7, 3), lambda x, w, b: x @ w.T + b, SIGNALS),
    "embedding": (nn.Embedding(4, 3), lambda k, w: w[k], CLASSES),
    "conv1d": (nn.Conv1d(4, 6, 3, 2, 2, dilation=2, groups=2), dilated_conv1d, SIGNALS),
    "conv2d": (
        nn.Conv2d(2, 3, (3, 2), 1, "same", padding_mode="reflect"),
        reflected_conv2d,
        IMAGES,
    ),
    "max 1d": (
        nn.MaxPool1d(2, ceil_mode=True),
        lambda x: np.maximum.reduceat(x, [0, 2, 4, 6], -1),
        SIGNALS,
    ),
    "max 2d": (nn.MaxPool2d(3, 2, 1), lambda x: boxes(x, -np.inf).max((4, 5)), IMAGES),
    "avg 1d": (nn.AvgPool1d(3), lambda x: x[..., :6].reshape(2, 4, 2, 3).mean(3), SIGNALS),
    "avg 2d": (
        nn.AvgPool2d(3, 2, 1, count_include_pad=False),
        lambda x: np.nanmean(boxes(x, np.nan), (4, 5)),
        IMAGES,
    ),
    "adaptive": (
        nn.AdaptiveAvgPool2d((2, 1)),
        lambda x: np.stack([x[:, :, :3], x[:, :, 2:]], 2).mean((3, 4))[..., None],
        IMAGES,
    ),
    "lstm": (nn.LSTM(2, 3, 2, batch_first=True), two_lstms, normal(2, 4, 2)),
    "gru": (nn.GRU(2, 3, bidirectional=True), gru_both_ways, normal(4, 2, 2), normal(2, 2, 3)),
    "lstm cell": (nn.LSTMCell(4, 3), lambda x, *p: lstm(x, *np.zeros((2, 3)), *p), X),
    "gru cell": (nn.GRUCell(4, 4), gru, X, Y),
    "attention": (
        nn.MultiheadAttention(6, 2),
        attention,
        normal(3, 2, 6),
        *normal(2, 4, 2, 6),
        PADDING,
    ),
    "batch norm": (
        nn.BatchNorm1d(4),
        lambda x, w, b: standardised(x, (0, 2)) * w[:, None] + b[:, None],
        SIGNALS,
    ),
    "layer norm": (nn.LayerNorm((5, 4)), lambda x, w, b: standardised(x, (2, 3)) * w + b, IMAGES),
    "flatten": (nn.Flatten(), lambda x: x.reshape(2, 40), IMAGES),
    "relu": (nn.ReLU(), lambda x: x * (x > 0), X),
    "leaky relu": (nn.LeakyReLU(0.2), lambda x: np.maximum(x, 0.2 * x), X),
    "sigmoid": (nn.Sigmoid(), sigmoid, X),
    "tanh": (nn.Tanh(), np.tanh, X),
    "softplus": (nn.Softplus(2), lambda x: np.log(1 + np.exp(2 * x)) / 2, X),
    "gelu": (nn.GELU(), lambda x: x * stats.norm.cdf(x), X),
    "softmax": (nn.Softmax(0), lambda x: softmax(x, 0), X),
    "log softmax": (nn.LogSoftmax(1), lambda x: np.log(softmax(x)), X),
    "mse": (nn.MSELoss(), lambda x, y: np.mean((x - y) ** 2), X, Y),
    "mse sum": (nn.MSELoss(reduction="sum"), lambda x, y: np.sum((x - y) ** 2), X, Y),
    "l1": (nn.L1Loss(reduction="none"), lambda x, y: abs(x - y), X, Y),
    "entropy": (
        nn.CrossEntropyLoss(),
        lambda x, k: -np.log(softmax(x)[ROWS, k]).mean(),
        X,
        CLASSES,
    ),
    "entropy with options": (
        nn.CrossEntropyLoss(WEIGHTS, ignore_index=1, label_smoothing=0.2),
        *(smoothed_entropy, X, CLASSES),
    ),
    "entropy of shares": (
        nn.CrossEntropyLoss(),
        lambda x, q: -np.sum(q * np.log(softmax(x))) / 5,
        X,
        Q,
    ),
    "probabilities": (
        nn.ProbabilityCrossEntropyLoss(),
        lambda p, q: -np.sum(q * np.log(p)) / 5,
        P,
        Q,
    ),
    "probabilities, one-hot": (
        nn.ProbabilityCrossEntropyLoss(reduction="sum"),
        *(lambda p, q: -np.sum(q * np.log(p)), P, np.eye(4, dtype=int)[CLASSES]),
    ),
    "nll": (nn.NLLLoss(), lambda x, k: -x[ROWS, k].mean(), X, CLASSES),
    "bce": (nn.BCELoss(), binary_entropy, P, Q),
    "bce of logits": (nn.BCEWithLogitsLoss(), lambda x, y: binary_entropy(sigmoid(x), y), X, Q),
}


def leaves(x):
    return [leaf for part in x for leaf in leaves(part)] if isinstance(x, tuple) else [x]


def seed_for(y):
    return np.cos(np.arange(math.prod(y.shape))).reshape(y.shape)


@pytest.mark.parametrize("name", CASES)
def test_value_and_gradients(name):
    layer, definition, *arguments = CASES[name]
    rng, layer = np.random.default_rng(1), layer.double()
    for parameter in layer.parameters():
        nn.init.normal_(parameter, std=0.5, generator=rng)
    inputs = [wg.tensor(x, requires_grad=x.dtype.kind == "f") for x in arguments]
    tensors, outputs = [*inputs, *layer.parameters()], leaves(layer(*inputs))
    arrays = [x.numpy() for x in tensors]
    for y, expected in zip(outputs, leaves(definition(*arrays)), strict=True):
        np.testing.assert_allclose(y.numpy(), expected, atol=1e-12, strict=True)

    def moved(k, step):
        results = leaves(definition(*arrays[:k], arrays[k] + step, *arrays[k + 1 :]))
        return sum(np.sum(y * seed_for(y)) for y in results)

    sum((y * seed_for(y)).sum() for y in outputs).backward()
    for k, x in enumerate(tensors):
        if x.requires_grad:
            v = rng.normal(size=x.shape)
            expected = (moved(k, 1e-6 * v) - moved(k, -1e-6 * v)) / 2e-6
            assert np.vdot(x.grad.numpy(), v) == pytest.approx(expected, rel=1e-6, abs=1e-7)


INF, LOG2 = np.inf, math.log(2)

# The function, its argument, its value, and the gradient of the sum of that.
EDGES = {
    "relu at 0": (F.relu, [-1, 0, 2], [0, 0, 2], [0, 0, 1]),
    "sigmoid far out": (F.sigmoid, [-1e4, 1e4], [0, 1], [0, 0]),
    "softplus far out": (F.softplus, [-1e4, 0, 1e4], [0, LOG2, 1e4], [0, 0.5, 1]),
    "huge logits": (lambda x: F.cross_entropy(x, [0]), [[0, -INF, 1e4]], 1e4, [[-1, 0, 1]]),
    "a masked class": (
        lambda x: F.cross_entropy(x, np.float32([1, 0, 0])),
        *([3, -INF, 3], LOG2, [-0.5, 0, 0.5]),
    ),
    "a probability of 0": (
        lambda p: F.probability_cross_entropy(p, 2),
        *([0, 0.5, 0.5], LOG2, [0, 0, -2]),
    ),
    "0 log 0": (
        lambda p: F.probability_cross_entropy(p, np.float32([0, 0.5, 0.5])),
        *([0, 0.5, 0.5], LOG2, [0, -1, -1]),
    ),
    "certainty": (
        lambda p: F.binary_cross_entropy(p, [0, 1, 1], reduction="none"),
        *([0, 1, 0], [0, 0, 100], [1, -1, 0]),
    ),
    "ties and NaN in a pool": (
        lambda x: F.max_pool1d(x, 2),
        *([[3, 3, 1, np.nan]], [[3, np.nan]], [[1, 0, 0, 1]]),
    ),
    "a tie with padding": (
        lambda x: F.max_pool2d(x, 2, padding=1),
        *([[[-INF, -INF]]], [[[-INF, -INF]]], [[[1, 1]]]),
    ),
    "the padding row": (
        lambda w: F.embedding([0, 1, 1], w, padding_idx=0),
        *([[4], [5]], [[4], [5], [5]], [[0], [2]]),
    ),
}


@pytest.mark.parametrize("name", EDGES)
def test_edges_in_float32(name):
    function, *given = EDGES[name]
    argument, value, gradient = map(np.float32, given)
    y = function(x := wg.tensor(argument, requires_grad=True))
    y.backward(np.ones_like(value))
    np.testing.assert_allclose(y.numpy(), value, rtol=1e-6, strict=True)
    np.testing.assert_allclose(x.grad.numpy(), gradient, rtol=1e-6, strict=True)


def test_a_query_that_may_see_no_key_attends_to_nothing():
    wg.manual_seed(0)
    layer, x = nn.MultiheadAttention(2, 1), wg.tensor(X[:2, :2], requires_grad=True)
    y, shares = layer(x, x, x, attn_mask=np.array([[True, True], [False, True]]))
    y.backward(np.ones((2, 2)))
    assert shares.tolist() == [[0, 0], [1, 0]]
    through_values = layer.out_proj.weight.numpy().sum(0) @ layer.in_proj_weight.numpy()[4:]
    np.testing.assert_allclose(x.grad.numpy(), [through_values, [0, 0]], atol=1e-6)


@pytest.mark.parametrize("momentum, shares", [(0.1, [0.81, 0.09, 0.1]), (None, [0, 0.5, 0.5])])
def test_batch_norm_evaluates_by_its_running_statistics(momentum, shares):
    layer = nn.BatchNorm1d(4, momentum=momentum).double()
    layer(X), layer(Y)
    mean = np.dot(shares, [np.zeros(4), X.mean(0), Y.mean(0)])
    variance = np.dot(shares, [np.ones(4), X.var(0, ddof=1), Y.var(0, ddof=1)])
    for _ in range(2):
        y = layer.eval()(X[:1]).numpy()
        np.testing.assert_allclose(y, (X[:1] - mean) / np.sqrt(variance + 1e-5))
    assert layer.num_batches_tracked.item() == 2


def test_dropout():
    wg.manual_seed(0)
    layer, x = nn.Dropout(0.2), wg.tensor(np.ones(10_000), requires_grad=True)
    first, second = layer(x), layer(x).numpy()
    first.backward(np.ones(10_000))
    assert set(second) == {0, 1.25}
    assert np.mean(second == 0) == pytest.approx(0.2, abs=0.015)
    assert np.mean(first.numpy() + second == 0) == pytest.approx(0.2**2, abs=0.008)
    np.testing.assert_array_equal(x.grad.numpy(), first.numpy())
    assert not nn.Dropout(1)(x).numpy().any()
    assert layer.eval()(x) is x
