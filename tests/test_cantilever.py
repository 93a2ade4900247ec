"""The example of topology optimisation, on a small grid."""

import cantilever
import numpy as np
import pytest
from matplotlib.image import imread


def test_the_design_gets_stiffer_at_the_same_volume():
    density, history = cantilever.optimise(24, 12, steps=25)
    assert history[0] == pytest.approx(cantilever.Cantilever(24, 12).compliance(np.full(288, 0.4)))
    assert history[-1] < history[0] / 2
    assert density.mean() == pytest.approx(cantilever.VOLUME)
    np.testing.assert_allclose(density, density[::-1], atol=1e-6)  # As the problem is.


def test_it_shows_progress_and_saves_a_picture(tmp_path, capsys):
    picture = tmp_path / "beam.png"
    cantilever.main(["--length=8", "--height=4", "--steps=3", f"--picture={picture}"])
    assert "3/3" in capsys.readouterr().err
    assert imread(picture).std() > 0.1
