"""What layers refuse."""

import numpy as np
import pytest

import wengert as wg
from wengert import nn
from wengert.nn import functional as F

X, SEQUENCE = np.ones((2, 3), np.float32), np.ones((4, 2, 3), np.float32)


class Uninitialised(nn.Module):
    def __init__(self):
        self.layer = nn.ReLU()


REFUSALS = {
    ValueError: {
        "3 entries on axis -1": lambda: nn.Linear(3, 2)(X.T),
        "only device is 'cpu'": lambda: nn.Linear(3, 2).to("cuda"),
        "3 or 4 axes": lambda: nn.Conv2d(1, 1, 1)(X),
        "spans 4 does not fit": lambda: nn.Conv1d(2, 1, 4)(X),
        "divisible by groups": lambda: nn.Conv1d(3, 2, 1, groups=2),
        "needs a stride of 1": lambda: nn.Conv1d(1, 1, 3, 2, "same"),
        "at most half": lambda: nn.MaxPool2d(2, padding=2),
        r"hidden state must have shape \(1, 2, 5\)": lambda: nn.GRU(3, 5)(SEQUENCE, X),
        "at least one step": lambda: nn.GRU(3, 5)(SEQUENCE[:0]),
        "divisible by num_heads": lambda: nn.MultiheadAttention(5, 2),
        "give the mask too": lambda: nn.MultiheadAttention(3, 1)(X, X, X, is_causal=True),
        "more than 1 value per channel": lambda: nn.BatchNorm1d(3)(X[:1]),
        r"must end with \(2,\)": lambda: nn.LayerNorm(2)(X),
        "between 0 and 1, not 1.5": lambda: nn.Dropout(1.5),
        "reduction must be one of": lambda: nn.MSELoss(reduction="average"),
        "broadcast": lambda: F.mse_loss(X, X.T),
        r"it is float64 of shape \(2,\)": lambda: F.cross_entropy(X, [0.0, 1.0]),
        r"it is int64 of shape \(2, 3\)": lambda: F.cross_entropy(X, [[0, 1, 2], [0, 0, 1]]),
        "use CrossEntropyLoss": lambda: F.probability_cross_entropy(-X, [0, 1]),
        "use BCEWithLogitsLoss": lambda: F.binary_cross_entropy(2 * X, X),
        "two axes": lambda: nn.init.xavier_uniform_(np.ones(3)),
        "std cannot be negative": lambda: nn.init.normal_(np.ones(3), std=-1),
    },
    TypeError: {
        "in_features must be an integer": lambda: nn.Linear(3.0, 2),
        "holds numbers": lambda: nn.Linear(3, 2)("abc"),
        "must be an nn.Parameter": lambda: setattr(nn.Linear(3, 2), "weight", X),
        r"make one with ReLU\(\)": lambda: nn.Sequential(nn.ReLU),
        "nn.Function makes a layer": lambda: nn.Sequential(np.tanh),
        "takes a function": lambda: nn.Function(3),
        "takes integers": lambda: nn.Embedding(3, 2)(X),
        "needs integers or floats": lambda: nn.MaxPool1d(2, padding=1)(X < 0),
        "is a pair": lambda: nn.LSTM(3, 3)(SEQUENCE, SEQUENCE[:1]),
        "needs dim": nn.Softmax,
        "cannot be a str": lambda: nn.Linear(3, 2).load_state_dict("weights.safetensors"),
    },
    IndexError: {
        "embedding of 3 rows": lambda: nn.Embedding(3, 2)([0, -1]),
        "for 3 classes": lambda: F.cross_entropy(X, [0, 3]),
    },
    NotImplementedError: {
        "Module has no forward": lambda: nn.Module()(X),
        "max_norm": lambda: nn.Embedding(3, 2, max_norm=1),
        "proj_size": lambda: nn.LSTM(3, 4, proj_size=2),
        "return_indices": lambda: nn.MaxPool1d(2, return_indices=True),
        "add_bias_kv": lambda: nn.MultiheadAttention(4, 2, add_bias_kv=True),
    },
    AttributeError: {r"before Module.__init__": Uninitialised},
}


@pytest.mark.parametrize("kind, message", [(k, m) for k in REFUSALS for m in REFUSALS[k]])
def test_refusal(kind, message):
    with pytest.raises(kind, match=message):
        REFUSALS[kind][message]()


def test_a_target_that_is_broadcast_gives_a_warning():
    with pytest.warns(UserWarning, match=r"shape \(2,\) and the input \(2, 1\)"):
        assert nn.MSELoss()(wg.tensor([[0.0], [2.0]]), [0.0, 2.0]).item() == 2


def test_a_refused_batch_leaves_the_running_statistics():
    layer = nn.BatchNorm1d(3)
    with pytest.raises(ValueError):
        layer(X[:1])
    assert (layer.running_mean.tolist(), layer.num_batches_tracked.item()) == ([0, 0, 0], 0)
