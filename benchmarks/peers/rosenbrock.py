"""Ports of the Rosenbrock function, which needs no rewriting."""

import numpy as np
from peers.common import jax_callable, load_jax


def jax_port(size):
    jax, jnp = load_jax()

    def loss(x):
        return jnp.sum(100.0 * (x[1:] - x[:-1] ** 2) ** 2 + (1.0 - x[:-1]) ** 2)

    return jax_callable(jax.grad(loss))


def hand_port(size):
    def g(x):
        grad = np.empty_like(x)
        grad[0] = 0.0
        head, valley = x[:-1], grad[1:]
        np.multiply(head, head, out=valley)
        np.subtract(x[1:], valley, out=valley)
        valley *= 200.0
        own = 1.0 - valley
        own *= head
        own -= 1.0
        own *= 2.0
        grad[:-1] += own
        return grad

    return g


PORTS = {"jax": jax_port, "hand": hand_port}
