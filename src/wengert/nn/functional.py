"""The layers and losses as functions, which take their parameters as arguments."""

from wengert.nn.activations import (
    gelu,
    leaky_relu,
    log_softmax,
    relu,
    sigmoid,
    softmax,
    softplus,
    tanh,
)
from wengert.nn.convolution import conv1d, conv2d
from wengert.nn.dropout import dropout
from wengert.nn.entropies import cross_entropy, nll_loss, probability_cross_entropy
from wengert.nn.linear import embedding, linear
from wengert.nn.losses import (
    binary_cross_entropy,
    binary_cross_entropy_with_logits,
    l1_loss,
    mse_loss,
)
from wengert.nn.normalisation import batch_norm, layer_norm
from wengert.nn.pooling import (
    adaptive_avg_pool1d,
    adaptive_avg_pool2d,
    avg_pool1d,
    avg_pool2d,
    max_pool1d,
    max_pool2d,
)

__all__ = [
    "adaptive_avg_pool1d",
    "adaptive_avg_pool2d",
    "avg_pool1d",
    "avg_pool2d",
    "batch_norm",
    "binary_cross_entropy",
    "binary_cross_entropy_with_logits",
    "conv1d",
    "conv2d",
    "cross_entropy",
    "dropout",
    "embedding",
    "gelu",
    "l1_loss",
    "layer_norm",
    "leaky_relu",
    "linear",
    "log_softmax",
    "max_pool1d",
    "max_pool2d",
    "mse_loss",
    "nll_loss",
    "probability_cross_entropy",
    "relu",
    "sigmoid",
    "softmax",
    "softplus",
    "tanh",
]
