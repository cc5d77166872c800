"""Chooses a pretrained encoder for large structures in pictures."""

from dataclasses import dataclass

from monai_superunet.errors import InputError
from monai_superunet.networks.pretrained import DINOV2, RESNET18
from monai_superunet.utils.console import say

PUBLISHED = {"super_unet_dinov2": DINOV2, "super_unet_resnet18": RESNET18}
# DINOv2 learns more from each label, and ResNet-18 takes several times the steps in equal time.
_FEW_CASES, _LEAST_MINUTES, _MINUTES_PER_CASE = 100, 1.0, 0.1


@dataclass(frozen=True)
class Means:
    """What a plan may count on.

    Attributes:
        memory: of the GPU that will train, in bytes; 0 without one.
        minutes: the user's limit, if any.
        networks: those of `PUBLISHED` that the user's options leave open.
        has_weights: whether the user has given a file of weights for the one network.
    """

    memory: int = 0
    minutes: float | None = None
    networks: tuple[str, ...] = ()
    has_weights: bool = False


def choose_pretrained(cases: int, means: Means) -> str | None:
    """A network whose encoder's weights are at hand, after any download, which is announced."""
    if not means.networks or means.has_weights:
        return next(iter(means.networks), None)
    minutes = means.minutes or 0
    few = cases <= _FEW_CASES and not 0 < minutes < _LEAST_MINUTES
    suits = few or bool(means.memory) or minutes >= _MINUTES_PER_CASE * max(cases, _FEW_CASES)
    name = "super_unet_dinov2" if suits else "super_unet_resnet18"
    name = name if name in means.networks else means.networks[0]
    published = PUBLISHED[name]
    say(
        f"The plan starts from {published.title} (Apache-2.0), and downloads its "
        f"{published.megabytes} MB from huggingface.co once. --no-pretrained avoids that."
    )
    try:
        published.download()
    except InputError as error:
        say(
            f"{error} Add --network {name} too.\nTraining from scratch instead. "
            "With a few dozen labels, that can cost 0.1 of Dice or more."
        )
        return None
    return name
