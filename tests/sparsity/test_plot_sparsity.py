"""What `plot_sparsity` draws, read back from the image."""

import sys

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

import wengert as wg

pyplot = pytest.importorskip("matplotlib.pyplot")
BAND = sum(np.eye(9, k=k) for k in (-1, 0, 1))


@pytest.fixture(autouse=True)
def without_a_screen():
    pyplot.switch_backend("agg")
    yield
    pyplot.close("all")


def drawn(ax):
    """A number for the colour of each cell, or 0 where it is clear."""
    cells = np.asarray(ax.images[0].get_array())
    return (cells[..., :3] * 255).astype(int) @ [1 << 16, 1 << 8, 1] * (cells[..., 3] > 0)


@pytest.mark.parametrize(("mode", "axis"), [("forward", 0), ("reverse", 1)])
def test_each_line_has_one_colour(mode, axis):
    ax = wg.plot_sparsity(BAND, mode=mode)
    colours = drawn(ax).max(axis, keepdims=True)
    assert_array_equal(drawn(ax), BAND * colours)
    assert len(np.unique(colours)) == 3 and ax.get_title() == f"3 {mode} products"


def test_a_function_is_drawn_with_its_own_colouring(tmp_path):
    g = wg.jacobian(lambda x: np.append(x @ x, x[0] * x[1:]), sparse=True)
    with pytest.raises(ValueError, match="not yet computed"):
        wg.plot_sparsity(g)
    jacobian = g(np.arange(1.0, 21))
    for function in (g, wg.prepare(g, np.ones(20))):
        ax = wg.plot_sparsity(function)
        assert_array_equal(drawn(ax) > 0, jacobian.toarray() > 0)
        assert ax.get_title() == "2 forward and 1 reverse products"
    ax.figure.savefig(tmp_path / "pattern.png")
    assert pyplot.imread(tmp_path / "pattern.png").std() > 0


def test_a_triangle_is_mirrored_on_the_given_axes():
    ax = pyplot.subplots()[1]
    assert wg.plot_sparsity(sparse.tril(BAND), symmetric=True, ax=ax) is ax
    assert_array_equal(drawn(ax) > 0, BAND)
    assert_array_equal(drawn(ax), drawn(ax).T)


def test_a_large_pattern_shows_its_entries_when_zoomed():
    ax = wg.plot_sparsity(sparse.eye_array(5000))
    assert len(drawn(ax)) < 1000 and drawn(ax).diagonal().all()
    ax.set(xlim=(100, 104), ylim=(105, 101))
    assert_array_equal(drawn(ax) > 0, np.eye(5, k=1))


@pytest.mark.parametrize("shape", [(0, 0), (0, 3), (2, 3)])
def test_no_entries(shape):
    ax = wg.plot_sparsity(np.zeros(shape))
    assert not drawn(ax).any() and ax.get_title() == "no products"


def test_bad_calls(monkeypatch):
    for given in (np.ones(3), np.sin):
        with pytest.raises(TypeError, match="takes a matrix"):
            wg.plot_sparsity(given)
    with pytest.raises(TypeError, match="own colouring"):
        wg.plot_sparsity(wg.jacobian(np.sin, sparse=True), mode="reverse")
    with pytest.raises(ValueError, match="must be square"):
        wg.plot_sparsity(BAND[1:], symmetric=True)
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    with pytest.raises(ImportError, match=r"wengert\[plot\]"):
        wg.plot_sparsity(BAND)
