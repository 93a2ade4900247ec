"""Ports of the Brusselator: the writes through views become a concatenation. In JAX,
asdex detects and colours the pattern; CasADi does both itself."""

import numpy as np
from peers.common import asdex_callable, casadi_sparse, load_jax
from workloads import brusselator
from workloads.brusselator import DIFFUSIVITY, A, B


def rates(u, v, forcing, n, roll):
    def diffusion(w):
        neighbours = sum(roll(w, shift, axis) for shift in (1, -1) for axis in (0, 1))
        return DIFFUSIVITY * n**2 * (neighbours - 4 * w)

    reaction = u**2 * v
    return [
        A + reaction - (B + 1) * u + forcing + diffusion(u),
        B * u - reaction + diffusion(v),
    ]


def jax_port(size):
    _, jnp = load_jax()
    import asdex

    _, y0, (forcing,) = brusselator.make(size)
    n = len(forcing)

    def residual(y):
        return jnp.stack(rates(*y.reshape(2, n, n), forcing, n, jnp.roll)).ravel()

    coloring = asdex.jacobian_coloring(residual, y0)
    return asdex_callable(residual, coloring, asdex.compressed_jacobian_from_coloring)


def casadi_port(size):
    import casadi as ca

    _, y0, (forcing,) = brusselator.make(size)
    n = len(forcing)
    index = np.arange(n * n).reshape(n, n)

    def roll(w, shift, axis):
        return w[np.roll(index, shift, axis).ravel().tolist()]

    y = ca.SX.sym("y", y0.size)
    residual = ca.vcat(rates(y[: n * n], y[n * n :], forcing.ravel(), n, roll))
    return casadi_sparse(y, ca.jacobian(residual, y))


PORTS = {"jax": jax_port, "casadi": casadi_port}
