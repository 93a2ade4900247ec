"""From the same weights, each layer and loss follows PyTorch's for several steps of descent."""

import numpy as np
import pytest
from frameworks import framework

import wengert as wg

torch = framework("torch")
pytestmark = pytest.mark.filterwarnings("ignore:Using padding='same'")
STEPS, RATE = 3, 0.1
rng = np.random.default_rng(0)


def normal(*shape):
    return rng.normal(size=shape).astype(np.float32)


def tied(*shape):
    return rng.integers(0, 2, shape).astype(np.float32)


def shares(*shape):
    x = rng.uniform(size=shape).astype(np.float32)
    return x / x.sum(axis=min(1, x.ndim - 1), keepdims=True)


def layer(name, *args, **options):
    return lambda ns: getattr(ns.nn, name)(*args, **converted(options, ns.tensor))


def converted(x, convert):
    if isinstance(x, dict):
        return {key: converted(part, convert) for key, part in x.items()}
    if isinstance(x, tuple):
        return tuple(converted(part, convert) for part in x)
    return convert(x) if isinstance(x, np.ndarray) else x


def network(ns):
    nn = ns.nn
    return nn.Sequential(
        nn.Conv2d(1, 3, 3, padding=1, bias=False), nn.BatchNorm2d(3), nn.ReLU(inplace=True),
        nn.MaxPool2d(2), nn.Flatten(), nn.Identity(), nn.Linear(12, 4), nn.LogSoftmax(1),
    )  # fmt: skip


def evaluating(make):
    return lambda ns: make(ns).eval()


CLASSES, WEIGHTS = np.array([2, 0, 1, 1, 3]), np.float32([1, 0.5, 2, 3])
CAUSAL = np.triu(np.ones((3, 5), bool), 1)
PADDING = np.arange(5) >= np.array([[5], [3]])
IMAGES, SIGNALS = normal(2, 4, 7, 6), normal(2, 4, 11)

# The layer, its arguments, and perhaps a dict of keywords.
CASES = {
    "linear": (layer("Linear", 4, 3), normal(2, 5, 4)),
    "linear of a vector": (layer("Linear", 4, 3, bias=False), normal(4)),
    "embedding": (layer("Embedding", 4, 3, padding_idx=-2), np.array([[0, 2, 3], [3, 3, 1]])),
    "conv1d": (layer("Conv1d", 4, 6, 3, stride=2, padding=2, dilation=2, groups=2), SIGNALS),
    "conv1d wide": (layer("Conv1d", 4, 2, 6, padding="same", padding_mode="circular"), SIGNALS[0]),
    "conv1d replicate": (layer("Conv1d", 4, 2, 2, padding=3, padding_mode="replicate"), SIGNALS),
    "conv2d": (layer("Conv2d", 4, 3, (3, 2), (2, 1), (1, 2), (1, 2)), IMAGES),
    "conv2d same": (layer("Conv2d", 4, 4, (4, 5), padding="same", groups=4, bias=False), IMAGES),
    "conv2d reflect": (layer("Conv2d", 4, 2, 3, 2, 2, padding_mode="reflect"), IMAGES[0]),
    "conv2d pointwise": (layer("Conv2d", 4, 2, 1, padding="valid"), IMAGES),
    "max 1d": (layer("MaxPool1d", 6, 2, 3), tied(2, 3, 11)),
    "max 2d": (layer("MaxPool2d", 2), tied(2, 3, 7, 6)),
    "max 2d overlapping": (layer("MaxPool2d", 3, 2, 1, (1, 2), ceil_mode=True), tied(3, 8, 8)),
    "avg 1d": (layer("AvgPool1d", 6, 4, 2, ceil_mode=True), SIGNALS),
    "avg 2d": (layer("AvgPool2d", 3, 2, 1, ceil_mode=True, count_include_pad=False), IMAGES),
    "avg 2d divisor": (layer("AvgPool2d", (2, 3), padding=1, divisor_override=5), IMAGES[0]),
    "adaptive 1d": (layer("AdaptiveAvgPool1d", 4), SIGNALS),
    "adaptive 2d": (layer("AdaptiveAvgPool2d", (9, 2)), IMAGES),
    "adaptive 2d kept": (layer("AdaptiveAvgPool2d", (None, 1)), IMAGES),
    "lstm": (layer("LSTM", 3, 4), normal(6, 2, 3)),
    "lstm stack": (
        layer("LSTM", 3, 4, 2, batch_first=True, bidirectional=True),
        normal(2, 5, 3),
        (normal(4, 2, 4), normal(4, 2, 4)),
    ),
    "lstm unbatched": (evaluating(layer("LSTM", 3, 2, 2, False, True, 0.5)), normal(2, 3)),
    "gru": (layer("GRU", 3, 4, bidirectional=True), normal(5, 3), normal(2, 4)),
    "gru stack": (layer("GRU", 3, 4, 2, batch_first=True), normal(2, 5, 3)),
    "lstm cell": (layer("LSTMCell", 3, 4), normal(2, 3), (normal(2, 4), normal(2, 4))),
    "gru cell": (layer("GRUCell", 3, 4), normal(3), normal(4)),
    "attention": (layer("MultiheadAttention", 6, 2), normal(3, 2, 6), *normal(2, 5, 2, 6)),
    "attention masked": (
        layer("MultiheadAttention", 6, 3, kdim=4, vdim=2, batch_first=True),
        *(normal(2, 3, 6), normal(2, 5, 4), normal(2, 5, 2)),
        {"attn_mask": CAUSAL, "key_padding_mask": PADDING, "average_attn_weights": False},
    ),
    "attention unbatched": (
        layer("MultiheadAttention", 4, 2, bias=False),
        *(normal(3, 4), normal(5, 4), normal(5, 4)),
        {"attn_mask": normal(2, 3, 5), "key_padding_mask": normal(5), "need_weights": False},
    ),
    "batch norm": (layer("BatchNorm1d", 4), normal(6, 4)),
    "batch norm cumulative": (layer("BatchNorm1d", 4, momentum=None, affine=False), SIGNALS),
    "batch norm untracked": (layer("BatchNorm2d", 4, track_running_stats=False), IMAGES),
    "batch norm evaluating": (evaluating(layer("BatchNorm2d", 4, eps=0.1)), IMAGES),
    "layer norm": (layer("LayerNorm", (7, 6)), IMAGES),
    "layer norm without bias": (layer("LayerNorm", 11, bias=False), SIGNALS),
    "relu": (layer("ReLU"), np.float32([-1, 0, 2])),
    "leaky relu": (layer("LeakyReLU", 0.2), np.float32([-1, 0, 2])),
    "sigmoid": (layer("Sigmoid"), 20 * SIGNALS),
    "tanh": (layer("Tanh"), SIGNALS),
    "softplus": (layer("Softplus", 2, 3), np.float32([-200, -1, 0, 1, 2, 200])),
    "gelu": (layer("GELU"), 3 * SIGNALS),
    "gelu by tanh": (layer("GELU", "tanh"), 3 * SIGNALS),
    "softmax": (layer("Softmax", 1), SIGNALS),
    "mse": (layer("MSELoss"), *normal(2, 5, 3)),
    "mse sum": (layer("MSELoss", reduction="sum"), *normal(2, 5, 3)),
    "l1": (layer("L1Loss", reduction="none"), *tied(2, 5, 3)),
    "entropy": (layer("CrossEntropyLoss"), 100 * normal(5, 4), CLASSES),
    "entropy of one": (layer("CrossEntropyLoss", reduction="none"), normal(4), np.array(2)),
    "entropy with options": (
        layer("CrossEntropyLoss", weight=WEIGHTS, ignore_index=1, label_smoothing=0.2),
        *(IMAGES, rng.integers(0, 4, (2, 7, 6))),
    ),
    "entropy of shares": (
        layer("CrossEntropyLoss", weight=WEIGHTS, label_smoothing=0.1),
        *(SIGNALS, shares(2, 4, 11)),
    ),
    "nll": (layer("NLLLoss", weight=WEIGHTS), normal(3, 4), np.array([3, -100, 0])),
    "bce": (
        layer("BCEWithLogitsLoss", weight=WEIGHTS, pos_weight=WEIGHTS[::-1].copy()),
        *(np.float32([[0, 200, -200, 1], [2, -1, 0, 3]]), shares(2, 4)),
    ),
    "bce of probabilities": (layer("BCELoss", weight=WEIGHTS), *(0.4 + shares(2, 9, 4) / 5)),
    "network": (network, normal(5, 1, 4, 4)),
}


def flattened(x):
    if isinstance(x, tuple | list):
        return [leaf for part in x for leaf in flattened(part)]
    return [] if x is None else [x]


def descent(ns, model, arguments):
    """A step that moves the parameters and the inputs, and returns outputs and gradients."""
    keywords = converted(arguments[-1], ns.tensor) if isinstance(arguments[-1], dict) else {}
    arguments = arguments[:-1] if keywords else arguments
    inputs = converted(arguments, lambda x: ns.tensor(x, requires_grad=x.dtype.kind == "f"))
    leaves = [x for x in (*model.parameters(), *flattened(inputs)) if x.requires_grad]

    def step():
        for leaf in leaves:
            leaf.grad = None
        outputs, loss = flattened(model(*inputs, **keywords)), 0
        for y in outputs:
            weights = np.cos(np.arange(y.numel(), dtype=np.float32)).reshape(tuple(y.shape))
            loss = loss + (y * ns.tensor(weights)).sum()
        loss.backward()
        with ns.no_grad():
            for leaf in leaves:
                leaf -= RATE * leaf.grad
        return [y.detach() for y in outputs] + [leaf.grad for leaf in leaves]

    return step


def assert_close(ours, theirs):
    for x, y in zip(ours, theirs, strict=True):
        x, y = x.numpy(), y.numpy()
        assert (x.shape, x.dtype) == (y.shape, y.dtype)
        np.testing.assert_allclose(x, y, rtol=0, atol=2e-5 * max(1, np.abs(y).max()))


@pytest.mark.parametrize("is_jitted", [False, True], ids=["eager", "jitted"])
@pytest.mark.parametrize("name", CASES)
def test_descent(name, is_jitted):
    make, *arguments = CASES[name]
    torch.manual_seed(0)
    ours, theirs = make(wg), make(torch)
    assert list(ours.state_dict()) == list(theirs.state_dict())
    ours.load_state_dict(theirs.state_dict())
    step, expected = descent(wg, ours, tuple(arguments)), descent(torch, theirs, tuple(arguments))
    step = wg.jit(step) if is_jitted else step
    for _ in range(STEPS):
        assert_close(step(), expected())
    assert_close(ours.state_dict().values(), theirs.state_dict().values())
    if is_jitted:
        assert "Calls into Python:\n  none" in wg.explain(step)


@pytest.mark.parametrize(
    "make",
    [
        layer("Linear", 300, 200),
        layer("Conv2d", 40, 200, 3, groups=2),
        layer("Embedding", 100, 50),
        layer("LSTM", 20, 100),
        layer("GRUCell", 20, 100),
        layer("MultiheadAttention", 60, 2),
        layer("MultiheadAttention", 60, 2, kdim=30),
        layer("BatchNorm1d", 3),
    ],
)
def test_initial_values_have_the_same_spread(make):
    wg.manual_seed(0), torch.manual_seed(0)
    for ours, theirs in zip(make(wg).parameters(), make(torch).parameters(), strict=True):
        spreads = [np.sqrt(np.mean(x.detach().numpy() ** 2)) for x in (ours, theirs)]
        np.testing.assert_allclose(*spreads, rtol=4 / np.sqrt(ours.numel()))


def test_bfloat16_parameters_load():
    ours, theirs = wg.nn.Linear(3, 2), torch.nn.Linear(3, 2).bfloat16()
    ours.load_state_dict(dict(theirs.named_parameters()))
    assert_close(ours.state_dict().values(), theirs.float().state_dict().values())
