"""A jitted training step does what the eager one does, whatever happens between steps."""

import numpy as np
import pytest

import wengert as wg
from wengert import nn

pytestmark = pytest.mark.filterwarnings("error::wengert.RetraceWarning")

X, CLASSES = np.random.default_rng(0).normal(size=(6, 4)), np.array([0, 1, 2, 2, 1, 0])


def history(wrap):
    wg.manual_seed(0)
    layers = nn.Linear(4, 5), nn.BatchNorm1d(5), nn.Function(np.sin), nn.Dropout(), nn.Linear(5, 3)
    model = nn.Sequential(*layers).double()
    optimiser = wg.optim.SGD(model.parameters(), 0.1)

    @wrap
    def step(x, classes):
        optimiser.zero_grad()
        loss = nn.functional.cross_entropy(model(x), classes)
        loss.backward()
        optimiser.step()
        return loss.item()

    states = []
    for k in range(9):
        is_tuned = k in (3, 4)
        model.train(not is_tuned)[0].requires_grad_(not is_tuned)
        model[3].p = 0.5 - k / 50
        if k == 6:
            wg.manual_seed(1)
            model[4].reset_parameters()
        if k == 7:
            with pytest.raises(IndexError, match="3 classes"):
                step(X, CLASSES + 1)
        loss = step(X, CLASSES)
        states.append(np.hstack([loss, *[x.numpy().ravel() for x in model.state_dict().values()]]))
    return step, states


def test_dropout_statistics_modes_freezing_seeds_and_errors():
    (step, jitted), (_, eager) = history(wg.jit), history(lambda f: f)
    np.testing.assert_allclose(jitted, eager, atol=1e-12)
    assert "Calls into Python:\n  none" in wg.explain(step)
