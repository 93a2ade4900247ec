"""Optimisers, schedules of their learning rates, and clipping, with PyTorch's names."""

from wengert.optim import lr_scheduler
from wengert.optim.algorithms import SGD, Adagrad, Adam, AdamW, RMSprop
from wengert.optim.clipping import clip_grad_norm_, clip_grad_value_
from wengert.optim.lr_scheduler import (
    CosineAnnealingLR,
    ExponentialLR,
    LambdaLR,
    LinearLR,
    LRScheduler,
    MultiStepLR,
    ReduceLROnPlateau,
    StepLR,
)
from wengert.optim.optimizer import Optimizer

__all__ = [
    "SGD",
    "Adagrad",
    "Adam",
    "AdamW",
    "CosineAnnealingLR",
    "ExponentialLR",
    "LRScheduler",
    "LambdaLR",
    "LinearLR",
    "MultiStepLR",
    "Optimizer",
    "RMSprop",
    "ReduceLROnPlateau",
    "StepLR",
    "clip_grad_norm_",
    "clip_grad_value_",
    "lr_scheduler",
]
