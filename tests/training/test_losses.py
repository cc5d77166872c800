import pytest
import torch
from monai import losses

from monai_superunet.training import SegmentationLoss
from monai_superunet.training.losses import LossAdapter

LOSSES = {
    "ours": lambda channels: SegmentationLoss(channels),
    "one-hot": lambda _: losses.DiceLoss(softmax=True),
    "numbers": lambda _: losses.DiceCELoss(softmax=True, to_onehot_y=True),
    "focal": lambda _: losses.FocalLoss(),
    "tversky": lambda _: losses.TverskyLoss(sigmoid=True),
    "weighted": lambda _: losses.DeepSupervisionLoss(losses.DiceLoss(softmax=True)),
}


def label_and_logits(label_channels, channels):
    numbers = torch.arange(max(label_channels, 2)).repeat_interleave(4).expand(2, 8, -1)
    hot = torch.nn.functional.one_hot(numbers).movedim(-1, 1).float()
    return hot[:, -label_channels:], (hot[:, -channels:] * 2 - 1) * 12


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("channels", [(1, 1), (1, 2), (3, 3)])
@pytest.mark.parametrize("name", LOSSES)
def test_any_loss_is_least_for_the_right_logits_in_every_form_of_output(name, channels):
    label, right = label_and_logits(*channels)
    loss = LossAdapter(LOSSES[name](channels[1]), channels[0])
    coarse = right[..., ::2, ::2]
    for wrap in (
        lambda y: y,
        lambda y: [y, y],
        lambda y: torch.stack([y, y], 1),
        lambda y: {"a": y},
    ):
        assert loss(wrap(right), label) < 0.01 < 0.3 < loss(wrap(-right), label)
    assert loss([right, coarse], label) < loss([right, -coarse], label)


@pytest.mark.parametrize("channels", [(1, 1), (1, 2), (3, 3)])
@pytest.mark.parametrize("name", LOSSES)
def test_ignored_pixels_add_no_loss_and_get_no_gradient(name, channels):
    label, right = label_and_logits(*channels)
    ignored = torch.zeros_like(label[:, :1])
    ignored[:, :, :3] = 1
    logits = torch.where(ignored > 0, -right, right).requires_grad_()
    loss = LossAdapter(LOSSES[name](channels[1]), channels[0])
    value = loss(logits, torch.cat([label, ignored], dim=1))
    value.backward()
    assert value < 0.01
    assert not logits.grad[:, :, :3].any()
