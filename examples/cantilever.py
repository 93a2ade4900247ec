"""Find the stiffest shape for a cantilever that may fill only part of a rectangle.

The finite elements are plain SciPy: a filter, assembly from triplets, and `spsolve`. wengert gives
the gradient of the compliance by every element's density, which is usually derived by hand.
"""

import argparse

import numpy as np
from matplotlib.figure import Figure
from scipy import sparse
from scipy.optimize import brentq
from scipy.sparse.linalg import spsolve
from scipy.spatial import KDTree
from tqdm import trange

import wengert as wg

VOLUME = 0.4  # The share of the rectangle that may be filled.
PENALTY = 3  # Half the density has an eighth of the stiffness, so grey does not pay.
VOID = 1e-6  # The stiffness of an empty element.
MOVE = 0.2  # The most that a density changes in one step.


def element_stiffness(poisson=0.3):
    """Of a unit square in plane stress, by Gauss quadrature."""
    law = np.array([[1, poisson, 0], [poisson, 1, 0], [0, 0, (1 - poisson) / 2]]) / (1 - poisson**2)
    x, y = np.array([-1, 1, 1, -1]), np.array([-1, -1, 1, 1])
    stiffness = np.zeros((8, 8))
    for s, t in zip(x / np.sqrt(3), y / np.sqrt(3)):
        strain = np.zeros((3, 8))
        strain[0, 0::2] = strain[2, 1::2] = x * (1 + y * t) / 2
        strain[1, 1::2] = strain[2, 0::2] = y * (1 + x * s) / 2
        stiffness += strain.T @ law @ strain / 4
    return stiffness


def smoothing(length, height, radius=2.4):
    """A weighted mean over nearby elements, which rules out checkerboards."""
    centres = KDTree(np.indices((length, height)).reshape(2, -1).T)
    near = centres.sparse_distance_matrix(centres, radius, output_type="ndarray")
    weights = sparse.csr_array((radius - near["v"], (near["i"], near["j"])))
    return sparse.diags_array(1 / weights.sum(axis=1)) @ weights


class Cantilever:
    """It is clamped on the left, and pulled down at the middle of its right end."""

    def __init__(self, length, height):
        node = np.arange((length + 1) * (height + 1)).reshape(length + 1, height + 1)
        corners = np.stack([node[:-1, :-1], node[1:, :-1], node[1:, 1:], node[:-1, 1:]], axis=-1)
        unknowns = (2 * corners[..., None] + np.arange(2)).reshape(-1, 8)
        self.rows, self.columns = np.repeat(unknowns, 8), np.tile(unknowns, 8).ravel()
        self.clamped = 2 * (height + 1)
        self.load = np.zeros(2 * node.size)
        self.load[2 * node[-1, height // 2] + 1] = -1
        self.element, self.smooth = element_stiffness(), smoothing(length, height)

    def compliance(self, design):
        """The work that the load does."""
        modulus = VOID + (1 - VOID) * (self.smooth @ design) ** PENALTY
        entries = np.outer(modulus, self.element).ravel()
        stiffness = sparse.coo_array((entries, (self.rows, self.columns))).tocsc()
        free = slice(self.clamped, None)
        return self.load[free] @ spsolve(stiffness[free, free], self.load[free])


def improved(design, gradient, volumes):
    """Optimality criteria: add material where it is worth more than its price."""
    worth = np.maximum(-gradient, 0) / volumes
    least, most = np.maximum(design - MOVE, 1e-3), np.minimum(design + MOVE, 1)

    def at(log_price):
        return np.clip(design * np.sqrt(worth / np.exp(log_price)), least, most)

    return at(brentq(lambda log_price: volumes @ at(log_price) - VOLUME, -50, 50))


def optimise(length, height, steps):
    """The densities, as a picture has them, and the compliance before each step."""
    beam, design = Cantilever(length, height), np.full(length * height, VOLUME)
    volumes = beam.smooth.mean(axis=0)  # What each variable adds to the mean density.
    evaluate = wg.prepare(wg.value_and_grad(beam.compliance), design)
    history = []
    for _ in (progress := trange(steps, desc="Optimising", unit="step")):
        compliance, gradient = evaluate(design)
        design = improved(design, gradient, volumes)
        history.append(compliance)
        progress.set_postfix(compliance=f"{compliance:.1f}", refresh=False)
    return (beam.smooth @ design).reshape(length, height).T, history


def save_picture(density, history, path):
    figure = Figure(figsize=(8, 6.4), layout="constrained")
    shape, progress = figure.subplots(2, height_ratios=(5, 2))
    shape.imshow(density, cmap="gray_r", origin="lower", vmin=0, vmax=1)
    shape.set(title="Clamped on the left, and loaded at the tip", xticks=[], yticks=[])
    progress.plot(history)
    progress.set(xlabel="step", ylabel="compliance", ylim=(0, None))
    figure.savefig(path, dpi=150)


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--length", type=int, default=120, help="in elements")
    parser.add_argument("--height", type=int, default=60, help="in elements")
    parser.add_argument("--steps", type=int, default=100)
    parser.add_argument("--picture", default="cantilever.png")
    options = parser.parse_args(arguments)
    density, history = optimise(options.length, options.height, options.steps)
    save_picture(density, history, options.picture)
    print(f"Compliance fell from {history[0]:.1f} to {history[-1]:.1f}. See {options.picture}.")


if __name__ == "__main__":
    main()
