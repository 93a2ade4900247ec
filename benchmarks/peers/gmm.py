"""Ports of the Gaussian mixture: in JAX the loop over components becomes a checkpointed
map, and constant terms are left out. `jax_rederived` changes the algebra: it writes
each log density as linear in precomputed monomials of the data."""

import numpy as np
from peers.common import jax_callable, load_jax, torch_gradient
from workloads import gmm


def jax_unpack(x, k, d):
    jax, jnp = load_jax()
    logits, mean, log_diag, lower = jnp.split(
        x.reshape(k, -1), [1, 1 + d, 1 + 2 * d], 1
    )
    rows, cols = np.tril_indices(d, -1)
    L = (jnp.exp(log_diag)[:, None] * jnp.eye(d)).at[:, rows, cols].set(lower)
    return jax.nn.log_softmax(logits[:, 0]) + log_diag.sum(1), mean, L


def jax_port(size):
    jax, jnp = load_jax()
    _, _, (data, k) = gmm.make(size)

    def loss(x, data):
        @jax.checkpoint
        def log_prob(component):
            offset, mean, L = component
            return offset - 0.5 * jnp.sum((data @ L - mean @ L) ** 2, 1)

        components = jax_unpack(x, k, data.shape[1])
        return jax.nn.logsumexp(jax.lax.map(log_prob, components), 0).sum()

    return jax_callable(jax.grad(loss), data)


def jax_rederived_port(size):
    jax, jnp = load_jax()
    _, _, (data, k) = gmm.make(size)
    n, d = data.shape
    i, j = np.triu_indices(d)
    products = data[:, i] * data[:, j] * np.where(i == j, -0.5, -1.0)

    def loss(x, monomials):
        offset, mean, L = jax_unpack(x, k, d)
        precision = L @ L.mT
        linear = jnp.einsum("kij,kj->ki", precision, mean)
        constant = offset - 0.5 * jnp.sum(mean * linear, 1)
        coefficients = jnp.column_stack([constant, linear, precision[:, i, j]])
        return jax.nn.logsumexp(monomials @ coefficients.T, 1).sum()

    return jax_callable(jax.grad(loss), np.column_stack([np.ones(n), data, products]))


def torch_port(size):
    import torch

    _, _, (data, k) = gmm.make(size)
    d = data.shape[1]
    rows, cols = torch.tril_indices(d, d, -1)
    data = torch.from_numpy(data)

    def loss(x):
        logits, mean, log_diag, lower = x.view(k, -1).tensor_split(
            [1, 1 + d, 1 + 2 * d], 1
        )
        L = torch.diag_embed(log_diag.exp())
        L[:, rows, cols] = lower
        offset = logits[:, 0].log_softmax(0) + log_diag.sum(1)
        distances = [
            torch.addmm(shift, data, factor).square().sum(1)
            for shift, factor in zip(-mean[:, None] @ L, L, strict=True)
        ]
        return (offset[:, None] - 0.5 * torch.stack(distances)).logsumexp(0).sum()

    return torch_gradient(loss)


PORTS = {"jax": jax_port, "jax_rederived": jax_rederived_port, "torch": torch_port}
