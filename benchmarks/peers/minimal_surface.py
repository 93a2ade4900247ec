"""Ports of the minimal surface: the assignment into the grid becomes a padded sum.
`jax` uses a pattern and a seven-colouring worked out by hand, and `jax_asdex` detects
and colours the pattern automatically, as CasADi does."""

import numpy as np
from peers.common import (
    asdex_callable,
    casadi_sparse,
    compressed,
    jax_callable,
    load_jax,
    take,
)
from scipy import sparse
from workloads import minimal_surface


def cell_areas(z, sqrt):
    h = 1.0 / (z.shape[0] - 1)
    zx2 = ((z[1:, :] - z[:-1, :]) / h) ** 2
    zy2 = ((z[:, 1:] - z[:, :-1]) / h) ** 2
    return (
        0.5
        * h**2
        * (sqrt(1 + zx2[:, :-1] + zy2[:-1, :]) + sqrt(1 + zx2[:, 1:] + zy2[1:, :]))
    )


def jax_area(size):
    _, jnp = load_jax()
    _, _, (boundary,) = minimal_surface.make(size)
    n = len(boundary) - 2
    return n, lambda x: cell_areas(
        boundary + jnp.pad(x.reshape(n, n), 1), jnp.sqrt
    ).sum()


def jax_port(size):
    jax, _ = load_jax()
    n, area = jax_area(size)
    same, up = sparse.eye_array(n), sparse.eye_array(n, k=1)
    upper = sum(
        sparse.kron(a, b, "csr") for a, b in [(same, up), (up, same), (up, up.T)]
    )
    pattern = (upper + upper.T + sparse.eye_array(n * n)).tocsr()
    rows, cols = pattern.tocoo().coords
    i, j = np.divmod(np.arange(n * n), n)
    colour = (3 * i + j) % 7

    def values(x, seeds, source):
        _, hvp = jax.linearize(jax.grad(area), x)
        return take(jax.lax.map(hvp, seeds).ravel(), source)

    g = jax_callable(
        values, np.eye(7)[:, colour], np.int32(colour[cols] * n * n + rows)
    )
    return compressed(g, pattern.indices, pattern.indptr, pattern.shape)


def jax_asdex_port(size):
    n, area = jax_area(size)
    import asdex

    coloring = asdex.hessian_coloring(area, np.zeros(n * n))
    return asdex_callable(area, coloring, asdex.compressed_hessian_from_coloring)


def casadi_port(size):
    import casadi as ca

    _, _, (boundary,) = minimal_surface.make(size)
    n = len(boundary) - 2
    x = ca.SX.sym("x", n * n)
    z = ca.SX(boundary)
    z[1:-1, 1:-1] = x.reshape((n, n)).T
    hessian, _ = ca.hessian(ca.sum1(ca.vec(cell_areas(z, ca.sqrt))), x)
    return casadi_sparse(x, hessian)


PORTS = {"jax": jax_port, "jax_asdex": jax_asdex_port, "casadi": casadi_port}
