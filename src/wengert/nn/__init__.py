"""Layers and losses with PyTorch's names. Each is one NumPy function, applied to tensors."""

from wengert.nn import functional, init, utils
from wengert.nn.activations import (
    GELU,
    LeakyReLU,
    LogSoftmax,
    ReLU,
    Sigmoid,
    Softmax,
    Softplus,
    Tanh,
)
from wengert.nn.attention import MultiheadAttention
from wengert.nn.containers import ModuleDict, ModuleList, ParameterList, Sequential
from wengert.nn.convolution import Conv1d, Conv2d
from wengert.nn.dropout import Dropout
from wengert.nn.entropies import CrossEntropyLoss, NLLLoss, ProbabilityCrossEntropyLoss
from wengert.nn.function import Function
from wengert.nn.linear import Embedding, Flatten, Identity, Linear
from wengert.nn.losses import BCELoss, BCEWithLogitsLoss, L1Loss, MSELoss
from wengert.nn.members import Parameter
from wengert.nn.module import Module
from wengert.nn.normalisation import BatchNorm1d, BatchNorm2d, LayerNorm
from wengert.nn.pooling import (
    AdaptiveAvgPool1d,
    AdaptiveAvgPool2d,
    AvgPool1d,
    AvgPool2d,
    MaxPool1d,
    MaxPool2d,
)
from wengert.nn.recurrent import GRU, LSTM, GRUCell, LSTMCell

__all__ = [
    "AdaptiveAvgPool1d",
    "AdaptiveAvgPool2d",
    "AvgPool1d",
    "AvgPool2d",
    "BCELoss",
    "BCEWithLogitsLoss",
    "BatchNorm1d",
    "BatchNorm2d",
    "Conv1d",
    "Conv2d",
    "CrossEntropyLoss",
    "Dropout",
    "Embedding",
    "Flatten",
    "Function",
    "GELU",
    "GRU",
    "GRUCell",
    "Identity",
    "L1Loss",
    "LSTM",
    "LSTMCell",
    "LayerNorm",
    "LeakyReLU",
    "Linear",
    "LogSoftmax",
    "MSELoss",
    "MaxPool1d",
    "MaxPool2d",
    "Module",
    "ModuleDict",
    "ModuleList",
    "MultiheadAttention",
    "NLLLoss",
    "Parameter",
    "ParameterList",
    "ProbabilityCrossEntropyLoss",
    "ReLU",
    "Sequential",
    "Sigmoid",
    "Softmax",
    "Softplus",
    "Tanh",
    "functional",
    "init",
    "utils",
]
