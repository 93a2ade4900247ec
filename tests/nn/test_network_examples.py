"""The examples that train networks."""

import re

import digits
import neural_ode
import numpy as np
import pytest

import wengert as wg


def test_digits_are_recognised_before_and_after_reloading(tmp_path, capsys):
    weights = tmp_path / "digits.safetensors"
    digits.main(["--epochs=5", f"--weights={weights}"])
    out, progress = capsys.readouterr()
    trained, reloaded = map(float, re.findall(r"([\d.]+)%", out))
    assert trained == reloaded >= 96
    assert "5/5" in progress

    model, (images, labels) = digits.network().eval(), digits.datasets()[1].tensors
    model.load_state_dict(wg.load(weights))
    hits = model(images).numpy().argmax(axis=1) == labels.numpy()
    assert 100 * hits.mean() == pytest.approx(trained, abs=0.05)


def test_the_friction_inside_the_ode_is_recovered(capsys):
    neural_ode.main([])
    lines = capsys.readouterr().out.splitlines()
    velocity, _, learnt = [np.array(line.split()[-7:], float) for line in lines[-3:]]
    np.testing.assert_allclose(learnt, neural_ode.true_friction(velocity), atol=0.02)
