"""Ports of graph attention: `reduceat` becomes segment operations and the softmax is
normalised after aggregation. The sparse product becomes a checkpointed map over
features in JAX and an embedding bag in PyTorch; neither stores an edge-by-feature
array."""

import numpy as np
from peers.common import jax_callable, load_jax, take, torch_gradient
from workloads import graph_attention
from workloads.graph_attention import SLOPE, unpack


def jax_port(size):
    jax, jnp = load_jax()
    _, _, (graph, features, labels, hidden) = graph_attention.make(size)
    n, n_in = features.shape
    by_row = {
        "num_segments": n,
        "indices_are_sorted": True,
        "mode": "promise_in_bounds",
    }

    def loss(x, features, one_hot, rows, cols):
        W, a_self, a_neighbour, W_out = unpack(x, n_in, hidden)
        h = W.T @ features
        score = jax.nn.leaky_relu(
            take(a_self @ h, rows) + take(a_neighbour @ h, cols), SLOPE
        )
        peak = jax.ops.segment_max(jax.lax.stop_gradient(score), rows, **by_row)
        weight = jnp.exp(score - take(peak, rows))

        def aggregate(feature):
            return jax.ops.segment_sum(weight * take(feature, cols), rows, **by_row)

        mixed = jax.lax.map(jax.checkpoint(aggregate, prevent_cse=False), h)
        logits = W_out @ jnp.tanh(mixed / jax.ops.segment_sum(weight, rows, **by_row))
        return -jnp.sum(one_hot * jax.nn.log_softmax(logits, 0)) / n

    one_hot = np.eye(labels.max() + 1)[:, labels]
    return jax_callable(
        jax.grad(loss), features.T, one_hot, *np.int32(graph.tocoo().coords)
    )


def torch_port(size):
    import torch
    from torch.nn import functional

    _, _, (graph, features, labels, hidden) = graph_attention.make(size)
    n, n_in = features.shape
    features = torch.from_numpy(features)
    rows, cols, indptr, labels = (
        torch.from_numpy(a).long()
        for a in (*graph.tocoo().coords, graph.indptr, labels)
    )

    def loss(x):
        W, a_self, a_neighbour, W_out = unpack(x, n_in, hidden)
        h = features @ W
        score = (h @ a_self).index_select(0, rows) + (h @ a_neighbour).index_select(
            0, cols
        )
        score = functional.leaky_relu(score, SLOPE)
        peak = torch.segment_reduce(score.detach(), "max", offsets=indptr)
        weight = (score - peak.index_select(0, rows)).exp()
        total = weight.new_zeros(n).index_add_(0, rows, weight)
        mixed = functional.embedding_bag(
            cols,
            h,
            indptr,
            mode="sum",
            per_sample_weights=weight,
            include_last_offset=True,
        )
        return functional.cross_entropy(
            (mixed / total[:, None]).tanh() @ W_out.T, labels
        )

    return torch_gradient(loss)


PORTS = {"jax": jax_port, "torch": torch_port}
