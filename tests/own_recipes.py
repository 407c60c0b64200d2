"""Objectives, optimisers, schedules and modules, as a user would write them."""

import math

import torch
from torch import nn


def huber(outputs, targets, delta=0.3):
    return delta**2 * ((1 + ((outputs - targets) / delta) ** 2).sqrt() - 1)


def cosine_gain(outputs, targets):
    """Each item's loss. It is negative, and has no value for a test item."""
    return -(outputs * targets).sum(1) / (
        targets.norm(dim=1) * (1 + outputs.square().sum(1)).sqrt()
    )


def in_single_precision(outputs, targets):
    """No graph has a change of dtype."""
    return (outputs - targets.float().double()) ** 2


def branching(outputs, targets):
    error = outputs - targets
    if error.abs().max() > 1e6:
        return error.abs()
    return error.cosh() - 2


def rising_and_falling(outputs, targets):
    return -10 + (1 + 100 * (outputs - targets) ** 2).log() + 1e-9 * outputs**4


def adam_by_hand(gradient, step, slots, beta1=0.9, beta2=0.999):
    mean, square = slots
    mean.mul_(beta1).add_(gradient, alpha=1 - beta1)
    square = beta2 * square + (1 - beta2) * gradient**2
    size = (square / (1 - beta2**step)).sqrt() + 1e-8
    return mean / (1 - beta1**step) / size, (mean, square)


def muon(gradient, slots, momentum=0.95, iterations=3):
    velocity = momentum * slots[0] + gradient
    x = gradient + momentum * velocity
    if x.ndim >= 2:
        x = x.flatten(1)
        tall = len(x) > x.shape[1]
        x = (x.T if tall else x) / (x.norm() + 1e-7)
        for _ in range(iterations):
            gram = x @ x.T
            x = 3.4445 * x + (-4.7750 * gram + 2.0315 * gram @ gram) @ x
        x = (x.T if tall else x).reshape(gradient.shape)
    return x, (velocity, slots[1])


def mixing(gradient, weights, slots, decay=0.1):
    """Each entry of its results depends on other entries of the weights and the slots."""
    turned = weights.flatten().roll(1).reshape(weights.shape)
    return gradient + decay * (turned + slots[1]), (turned, slots[0].flip(0))


def whitened(gradient, damping=0.5):
    """No graph has an SVD, which also raises an error for a NaN."""
    u, s, vt = torch.linalg.svd(gradient.reshape(len(gradient), -1), full_matrices=False)
    return (u * (s / (s + damping)) @ vt).reshape(gradient.shape)


def clipped(gradient, step, limit=0.3):
    size = gradient.norm().item()
    return gradient * (min(1, limit / (size + 1e-12)) / math.sqrt(step))


def langevin(gradient, noise=0.1):
    return gradient + noise * torch.randn_like(gradient)


def counting(gradient, step):
    return torch.ones_like(gradient) * (step - 2**24)


def stairs(progress, drop=0.25):
    return 1.5 if progress < 0.4 else 0 if progress < 0.6 else drop


class Gated(nn.Module):
    """It has a vector, matrices, a tensor with three axes, and a layer that it never uses."""

    def __init__(self, n_inputs, n_features):
        super().__init__()
        self.read, self.unused = nn.Linear(n_inputs, 3), nn.Linear(2, 2)
        self.write = nn.Parameter(torch.randn(n_features, 3, 2) / 3)

    def forward(self, x):
        hidden = self.read(x)
        return hidden.tanh() @ self.write[..., 0].T + hidden.sigmoid() @ self.write[..., 1].T


class Branching(Gated):
    def forward(self, x):
        outputs = super().forward(x)
        return outputs if outputs.abs().max() < 1e6 else outputs.sign()
