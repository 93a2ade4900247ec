"""Members, modes, states, containers and initial values."""

import copy
import pickle

import numpy as np
import pytest

import wengert as wg
from wengert import nn

X = np.random.default_rng(0).normal(size=(4, 2)).astype(np.float32)


@pytest.fixture(autouse=True)
def seeded():
    wg.manual_seed(0)


class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.scale = nn.Parameter(np.float32([1, 2]))
        self.body = nn.Sequential(nn.Linear(2, 2), nn.Dropout(), nn.BatchNorm1d(2, affine=False))
        self.head = nn.Linear(2, 2, bias=False)
        self.head.weight = self.body[0].weight
        self.register_buffer("shift", np.float32([3, 4]), persistent=False)

    def forward(self, x):
        return self.head(self.body(x)) * self.scale + self.shift


def values(module):
    return {name: x.tolist() for name, x in module.state_dict().items()}


def test_a_tied_parameter_is_listed_once_and_saved_under_both_names():
    names = ["scale", "body.0.weight", "body.0.bias"]
    statistics = ["body.2.running_mean", "body.2.running_var", "body.2.num_batches_tracked"]
    assert [name for name, _ in Model().named_parameters()] == names
    assert [name for name, _ in Model().named_buffers()] == ["shift", *statistics]
    assert list(Model().state_dict()) == [*names, *statistics, "head.weight"]


def test_modes_and_apply_reach_every_module():
    model, seen = Model(), []
    assert model.apply(seen.append) is model
    assert seen == [*model.body, model.body, model.head, model]
    assert [m.training for m in model.eval().modules()] == [False] * 6
    assert [m.training for m in model.train().modules()] == [True] * 6


def test_a_frozen_layer_passes_gradients_on_and_stays_as_it_is():
    model = nn.Sequential(nn.Linear(2, 2), nn.Linear(2, 2).requires_grad_(False))
    before, optimiser = values(model), wg.optim.SGD(model.parameters(), 0.5)
    model(X).sum().backward()
    optimiser.step()
    assert model[1].weight.grad is None
    assert [name for name, x in values(model).items() if x == before[name]] == [
        "1.weight",
        "1.bias",
    ]
    expected = before["0.bias"] - 0.5 * len(X) * np.sum(before["1.weight"], axis=0)
    np.testing.assert_allclose(model[0].bias.numpy(), expected, atol=1e-6)
    model.zero_grad()
    assert model[0].bias.grad is None


def test_conversion_keeps_the_parameters_and_the_integers():
    model = Model()
    parameters = list(model.parameters())
    assert model.double() is model
    assert all(p is q for p, q in zip(parameters, model.parameters(), strict=True))
    assert [x.dtype.name for x in model.state_dict().values()].count("float64") == 6
    assert model.body[2].num_batches_tracked.dtype == np.int64


def test_arrays_load_as_copies_in_the_dtype_of_the_model():
    layer, weight = nn.Linear(2, 1), np.array([[1.0, 2.0]])
    layer.load_state_dict({"weight": weight, "bias": [3]})
    weight[:] = 0
    np.testing.assert_allclose(layer(X).numpy()[:, 0], X @ [1, 2] + 3, rtol=1e-6)
    assert layer.weight.dtype == np.float32
    assert layer.load_state_dict({"bias": [4], "other": 0}, strict=False) == (["weight"], ["other"])
    assert values(layer) == {"weight": [[1, 2]], "bias": [4]}


def test_a_state_that_does_not_fit_names_each_fault_and_changes_nothing():
    model, state = Model(), Model().state_dict()
    before = values(model)
    state |= {"head.weight": np.ones(3), "body.2.num_batches_tracked": 0.5, "extra": 1}
    del state["scale"]
    with pytest.raises(RuntimeError) as caught:
        model.load_state_dict(state)
    for fault in ("missing key 'scale'", "unexpected key 'extra'", "'head.weight': size", "int64"):
        assert fault in str(caught.value)
    assert values(model) == before


def test_a_state_may_be_a_permutation_of_the_model_itself():
    model = nn.ParameterList([[1.0], [2.0]])
    model.load_state_dict(dict(zip("10", model.state_dict().values())))
    assert values(model) == {"0": [2], "1": [1]}


@pytest.mark.parametrize("copied", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_a_copy_is_separate_and_keeps_its_ties(copied):
    twin = copied(model := Model())
    assert values(twin) == values(model)
    nn.init.zeros_(twin.head.weight)
    assert not twin.body[0].weight.numpy().any()
    assert model.body[0].weight.numpy().all()


def test_containers():
    a, b, c = nn.ReLU(), nn.Tanh(), nn.Linear(2, 2)
    layers = nn.ModuleList([a]).append(c).insert(1, b)
    assert (list(layers), layers[-1], list(layers[1:])) == ([a, b, c], c, [b, c])
    assert layers.pop(0) is a
    assert list(layers.state_dict()) == ["1.weight", "1.bias"]
    named = nn.Sequential({"first": a, "second": b, "last": c})
    assert list(named[1:].state_dict()) == ["last.weight", "last.bias"]
    np.testing.assert_allclose(named[:2](X).numpy(), np.tanh(np.maximum(X, 0)), rtol=1e-6)
    table = nn.ModuleDict({"a": a, "c": c})
    del table["a"]
    assert (table.items(), list(table.state_dict())) == ([("c", c)], ["c.weight", "c.bias"])


def test_repr():
    assert repr(
        nn.Sequential(nn.Linear(2, 3), nn.Sequential(nn.Function(np.sin)))
    ).splitlines() == [
        "Sequential(",
        "  (0): Linear(in_features=2, out_features=3, bias=True)",
        "  (1): Sequential(",
        "    (0): Function(sin)",
        "  )",
        ")",
    ]


def test_a_seed_fixes_initial_values_and_dropout():
    def run(seed):
        wg.manual_seed(seed)
        return values(Model()), nn.Dropout()(np.ones(64)).tolist()

    assert run(1) == run(1)
    assert all(ours != theirs for ours, theirs in zip(run(1), run(2)))


FAN_IN, FAN_OUT = 30 * 5, 80 * 5


@pytest.mark.parametrize(
    "fill, variance, is_uniform",
    [
        (nn.init.xavier_uniform_, 2 / (FAN_IN + FAN_OUT), True),
        (lambda w: nn.init.xavier_normal_(w, gain=3), 18 / (FAN_IN + FAN_OUT), False),
        (nn.init.kaiming_uniform_, 2 / FAN_IN, True),
        (lambda w: nn.init.kaiming_normal_(w, a=2, mode="fan_out"), 0.4 / FAN_OUT, False),
        (lambda w: w, 1 / (3 * FAN_IN), True),
    ],
)
def test_initial_values(fill, variance, is_uniform):
    weight = nn.Conv1d(30, 80, 5).weight
    assert fill(weight) is weight and weight.requires_grad
    z = weight.numpy() / np.sqrt(variance)
    assert (z.mean(), z.std()) == pytest.approx((0, 1), abs=0.03)
    assert (np.abs(z).max() < 1.7321) == is_uniform
