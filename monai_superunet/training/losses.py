"""The loss of every network, with or without side outputs."""

from collections.abc import Sequence

import torch
from monai.losses import DiceCELoss
from torch import nn


class SegmentationLoss(nn.Module):
    """MONAI's Dice and cross-entropy loss, averaged over a network's outputs.

    The label has one channel for each foreground class, with values from 0 to 1.

    Args:
        out_channels: of the network; 1 means a sigmoid and more a softmax.
        cross_entropy: that term's weight beside Dice's 1.
        over_batch: take Dice over the whole batch, which suits patches that may be empty.
        squared: square the terms of Dice's denominator, so that soft labels are its optimum.
    """

    def __init__(
        self,
        out_channels: int,
        *,
        cross_entropy: float = 1.0,
        over_batch: bool = True,
        squared: bool = True,
    ) -> None:
        super().__init__()
        self.several = out_channels > 1
        self.loss = DiceCELoss(
            include_background=not self.several,
            sigmoid=not self.several,
            softmax=self.several,
            squared_pred=squared,
            batch=over_batch,
            smooth_nr=1.0,
            smooth_dr=1.0,
            lambda_ce=cross_entropy,
        )

    def forward(
        self, outputs: torch.Tensor | Sequence[torch.Tensor], label: torch.Tensor
    ) -> torch.Tensor:
        if self.several:
            label = torch.cat([(1 - label.sum(dim=1, keepdim=True)).clamp_min(0), label], dim=1)
        outputs = [outputs] if isinstance(outputs, torch.Tensor) else outputs
        return torch.stack([self.loss(logits.float(), label) for logits in outputs]).mean()
