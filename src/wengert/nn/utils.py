"""Clipping of gradients, under the names that PyTorch gives it."""

from wengert.optim.clipping import clip_grad_norm_, clip_grad_value_

__all__ = ["clip_grad_norm_", "clip_grad_value_"]
