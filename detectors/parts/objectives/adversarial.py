"""Both sides of an adversarial game in one loss, so that one optimiser trains them."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.func import functional_call
from torch.nn.functional import softplus


def noise(rng: np.random.Generator, *shape: int) -> Tensor:
    """Standard normal draws."""
    return torch.from_numpy(rng.standard_normal(shape, np.float32))


def adversarial_loss(critic: nn.Module, real: Tensor, fake: Tensor) -> Tensor:
    """Teach a critic to give the log odds of being real, and what made its inputs to fool it.

    Neither side's term reaches the other's weights. Detach an input whose maker does not play.
    """
    weights = {name: each.detach() for name, each in critic.named_parameters()}
    loss = real.new_zeros(())
    for given, sign in ((real, 1), (fake, -1)):
        loss = loss + softplus(-sign * critic(given.detach())).mean()
        if given.requires_grad:
            loss = loss + softplus(sign * functional_call(critic, weights, given)).mean()
    return loss
