"""Batch renormalisation (Ioffe, 2017), which torch lacks, with the constants that CrossQ uses."""

import torch
from torch import Tensor, nn

MOMENTUM = 0.01  # in torch's sense; CrossQ's paper calls it 0.99
WARMUP_BATCHES = 100_000


class BatchRenorm(nn.BatchNorm1d):
    """BatchNorm, which after a warm-up corrects each batch towards the running statistics."""

    running_mean: Tensor
    running_var: Tensor
    num_batches_tracked: Tensor

    def __init__(self, size: int) -> None:
        super().__init__(size, eps=1e-3)

    def forward(self, x: Tensor) -> Tensor:
        if not self.training:
            return super().forward(x)
        scale, shift = self.correction(x.detach())
        self.num_batches_tracked += 1
        weight = self.weight * scale
        bias = self.bias + self.weight * shift
        return nn.functional.batch_norm(
            x, self.running_mean, self.running_var, weight, bias, training=True, momentum=MOMENTUM, eps=self.eps
        )

    def correction(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """The scale and the shift that lead from the batch's statistics to the running ones, within limits."""
        running_deviation = (self.running_var + self.eps).sqrt()
        batch_deviation = (x.var(dim=0, correction=0) + self.eps).sqrt()
        scale = (batch_deviation / running_deviation).clamp(1 / 3, 3)
        shift = ((x.mean(dim=0) - self.running_mean) / running_deviation).clamp(-5, 5)
        is_warm = self.num_batches_tracked >= WARMUP_BATCHES
        return torch.where(is_warm, scale, 1), torch.where(is_warm, shift, 0)
