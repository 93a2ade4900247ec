"""Ports of the LSTM: the time loop becomes a checkpointed scan or the built-in layer,
and the output projection moves out of it."""

import numpy as np
from peers.common import jax_callable, load_jax, torch_gradient
from workloads import lstm


def jax_port(size):
    jax, jnp = load_jax()
    _, _, (sequence, hidden) = lstm.make(size)
    _, batch, n_in = sequence.shape
    ends = 4 * hidden * np.cumsum([n_in, hidden, 1])

    def loss(x, sequence):
        Wx, Wh, b, Wy = jnp.split(x, ends)
        Wx, Wh = Wx.reshape(n_in, -1), Wh.reshape(hidden, -1)

        def step(state, sample):
            h, c = state
            i, f, g, o = jnp.split(sample @ Wx + h @ Wh + b, 4, axis=1)
            c = jax.nn.sigmoid(f) * c + jax.nn.sigmoid(i) * jnp.tanh(g)
            h = jax.nn.sigmoid(o) * jnp.tanh(c)
            return (h, c), h

        zero = jnp.zeros((batch, hidden))
        _, h = jax.lax.scan(
            jax.checkpoint(step, prevent_cse=False), (zero, zero), sequence[:-1]
        )
        return jnp.mean((h @ Wy.reshape(hidden, n_in) - sequence[1:]) ** 2)

    return jax_callable(jax.grad(loss), sequence)


def torch_port(size):
    import torch

    _, _, (sequence, hidden) = lstm.make(size)
    sequence = torch.from_numpy(sequence)
    n_in = sequence.shape[2]
    sizes = [4 * hidden * n_in, 4 * hidden * hidden, 4 * hidden, hidden * n_in]
    layer = torch.nn.LSTM(n_in, hidden, dtype=torch.float64)

    def loss(x):
        Wx, Wh, b, Wy = x.split(sizes)
        weights = {
            "weight_ih_l0": Wx.view(n_in, -1).T,
            "weight_hh_l0": Wh.view(hidden, -1).T,
            "bias_ih_l0": b,
            "bias_hh_l0": torch.zeros_like(b),
        }
        h, _ = torch.func.functional_call(layer, weights, sequence[:-1])
        return torch.nn.functional.mse_loss(h @ Wy.view(hidden, n_in), sequence[1:])

    return torch_gradient(loss)


PORTS = {"jax": jax_port, "torch": torch_port}
