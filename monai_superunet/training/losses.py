"""The default loss, and what lets any loss work with side outputs and ignored pixels."""

from typing import Any

import torch
from monai.losses import DeepSupervisionLoss, DiceCELoss
from torch import nn

from monai_superunet.networks.outputs import all_outputs
from monai_superunet.transforms.sampling import resize

# A logit whose probability is within 1e-8 of certainty.
_CERTAIN = 20.0


class SegmentationLoss(nn.Module):
    """MONAI's Dice and cross-entropy loss, averaged over a network's outputs.

    The label has one channel for each foreground class, with values from 0 to 1. With several
    classes, a channel for the background may come first.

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
        self.out_channels = out_channels
        self.loss = DiceCELoss(
            include_background=out_channels == 1,
            sigmoid=out_channels == 1,
            softmax=out_channels > 1,
            squared_pred=squared,
            batch=over_batch,
            smooth_nr=1.0,
            smooth_dr=1.0,
            lambda_ce=cross_entropy,
        )

    def forward(self, outputs: Any, label: torch.Tensor) -> torch.Tensor:
        if label.shape[1] < self.out_channels:
            label = torch.cat([(1 - label.sum(dim=1, keepdim=True)).clamp_min(0), label], dim=1)
        return _mean_loss(self.loss, all_outputs(outputs, label.dim()), label)


class LossAdapter(nn.Module):
    """Gives any of MONAI's losses the logits and the label in the form that it takes.

    The loss is averaged over the network's outputs, each at the label's size. It gets a one-hot
    label, or class numbers if it has `to_onehot_y`, and two channels in place of one if it takes a
    softmax. Ignored pixels become background in the label and certain background in the logits,
    so that they add no loss and get no gradient.

    Args:
        loss: from logits and a label to a loss.
        label_channels: 1 for two classes, and otherwise their number. A further channel of the
            label marks ignored pixels.
    """

    def __init__(self, loss: Any, label_channels: int) -> None:
        super().__init__()
        self.loss = loss
        self.label_channels = label_channels
        self.takes_numbers = _has(loss, "to_onehot_y")
        self.takes_softmax = self.takes_numbers or _has(loss, "softmax", "use_softmax")

    def forward(self, returned: Any, label: torch.Tensor) -> torch.Tensor:
        outputs = [resize(logits, label.shape[2:]) for logits in all_outputs(returned, label.dim())]
        label, ignored = label[:, : self.label_channels], label[:, self.label_channels :] > 0
        if self.takes_softmax and outputs[0].shape[1] == 1:
            # The softmax of zero and a logit is that logit's sigmoid.
            outputs = [torch.cat([torch.zeros_like(logits), logits], dim=1) for logits in outputs]
        if outputs[0].shape[1] > label.shape[1]:
            label = torch.cat([1 - label, label], dim=1)
        if ignored.numel():
            background = torch.zeros_like(label[:1])
            background[:, 0] = label.shape[1] > 1
            label = torch.where(ignored, background, label)
            certain = (2 * background - 1) * _CERTAIN
            outputs = [torch.where(ignored, certain, logits) for logits in outputs]
        if self.takes_numbers:
            label = label.argmax(dim=1, keepdim=True)
        if isinstance(self.loss, DeepSupervisionLoss):  # it weighs the outputs itself
            return self.loss(outputs, label)
        return _mean_loss(self.loss, outputs, label)


def _has(loss: Any, *options: str) -> bool:
    parts = loss.modules() if isinstance(loss, nn.Module) else []
    return any(getattr(part, option, False) is True for part in parts for option in options)


def _mean_loss(loss: Any, outputs: list[torch.Tensor], label: torch.Tensor) -> torch.Tensor:
    losses = [loss(logits.float(), label) for logits in outputs]
    return torch.stack(losses).mean() if len(losses) > 1 else losses[0]
