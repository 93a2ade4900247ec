"""Files from earlier releases. Never write one again: add another for a new format version."""

import math
from pathlib import Path

import numpy as np

import wengert as wg

HERE = Path(__file__).parent


def test_version_1():
    """It was saved after three steps from `weight` and `bias`, with these constant gradients."""
    weight, bias = np.array([[1.0, 2.0], [3.0, 4.0]]), np.array([-1.0, 1.0])
    grads = np.array([[0.5, -1.0], [2.0, -4.0]]), np.array([1.0, -2.0])
    saved = wg.load(HERE / "version_1.safetensors")
    model = wg.nn.Sequential(wg.nn.Linear(2, 2))
    optimiser = wg.optim.Adam(model.parameters())
    scheduler = wg.optim.StepLR(optimiser, 100)
    model.load_state_dict(saved["model"])
    optimiser.load_state_dict(saved["optimiser"])
    scheduler.load_state_dict(saved["scheduler"])

    for _ in range(2):
        for p, grad in zip(model.parameters(), grads):
            p.grad = grad
        optimiser.step()
        scheduler.step()
    # Adam moves each entry by the rate, which began at 0.1 and halves after every second step.
    distance = 0.1 + 0.1 + 0.05 + 0.05 + 0.025
    for p, start, grad in zip(model.parameters(), (weight, bias), grads, strict=True):
        np.testing.assert_allclose(p.numpy(), start - distance * np.sign(grad), rtol=1e-6)
        mean = optimiser.state[p]["exp_avg"].numpy()
        np.testing.assert_allclose(mean, (1 - 0.9**5) * grad, rtol=1e-6)

    assert saved["notes"] == {"best": math.inf, 3: (None, "três", [True, 0.1, 1 - 2j])}
    array, scalar = saved["arrays"]
    np.testing.assert_array_equal(array, np.array([0.1 + 2j]), strict=True)
    assert (type(array), type(scalar), scalar) == (np.ndarray, np.int16, -7)
