"""Ports of the multilayer perceptron. The flat vector is split once, because slicing
it layer by layer costs a full-size gradient for each slice."""

import numpy as np
from peers.common import jax_callable, load_jax, torch_gradient
from workloads import mlp


def jax_port(size):
    jax, jnp = load_jax()
    _, _, (images, labels, (n_in, hidden, n_out)) = mlp.make(size)
    ends = np.cumsum([n_in * hidden, hidden, hidden * n_out])

    def loss(x, images, one_hot):
        W1, b1, W2, b2 = jnp.split(x, ends)
        a = jax.nn.relu(images @ W1.reshape(n_in, hidden) + b1)
        log_prob = jax.nn.log_softmax(a @ W2.reshape(hidden, n_out) + b2)
        return -jnp.sum(one_hot * log_prob, 1).mean()

    return jax_callable(jax.grad(loss), images, np.eye(n_out)[labels])


def torch_port(size):
    import torch

    _, _, (images, labels, (n_in, hidden, n_out)) = mlp.make(size)
    images, labels = torch.from_numpy(images), torch.from_numpy(labels)

    def loss(x):
        W1, b1, W2, b2 = x.split([n_in * hidden, hidden, hidden * n_out, n_out])
        a = torch.addmm(b1, images, W1.view(n_in, hidden)).relu_()
        logits = torch.addmm(b2, a, W2.view(hidden, n_out))
        return torch.nn.functional.cross_entropy(logits, labels)

    return torch_gradient(loss)


PORTS = {"jax": jax_port, "torch": torch_port}
