"""The short description from which a bundle is written."""

from dataclasses import dataclass, field

from monai_superunet.bundle.config import Config
from monai_superunet.data.channels import Channels
from monai_superunet.data.scheme import LabelScheme


@dataclass(frozen=True, kw_only=True)
class DataSource:
    """What a bundle's card says of its data.

    Attributes:
        layout: a name in `monai_superunet.data.layouts.LAYOUTS`.
        weights_terms: a restriction that the weights inherit from the data.
    """

    title: str
    source: str
    terms: str
    split: str
    layout: str | None = None
    folder: str = "DATA"
    citations: tuple[str, ...] = ()
    weights_terms: str = ""


@dataclass(frozen=True, kw_only=True)
class Recipe:
    """The default way to train and predict.

    Attributes:
        network: its arguments; for `SuperUNet`, those that make it lighter than the paper's.
        pretrained: the name of a network with a pretrained encoder, in `SuperUNet`'s place.
        settings: further top-level settings, which `preprocessing` may refer to.
        preprocessing: the configs of the transforms that follow the reading.
        patch: the arguments of `RandPatchd`, apart from its size and mirroring.
        intensity: the configs of the random transforms that follow it.
        mirror_axes: the axes that training, and so `tta`, may reverse.
        label_mode: how labels are resampled: see `LabelTargets`.
        thin: whether the structures call for patches, rather than whole images.
        dice_by_sample: whether the loss takes each sample's Dice, so that small structures count
            as much as large ones. It suits samples that are seldom empty.
        removes_components: whether a run chooses on validation which small ones to remove.
    """

    network: Config
    preprocessing: list[Config]
    patch_size: list[int] | str
    patch: Config
    intensity: tuple[Config, ...]
    batch_size: int
    epochs: int
    steps_per_epoch: int = 250
    learning_rate: float = 0.004
    weight_decay: float = 0.05
    mirror_axes: tuple[int, ...] = (0, 1)
    tta: bool = False
    threshold: float = 0.5
    validation_share: float = 0.15
    teacher_share: float = 0.5
    test_share: float = 0.2
    pretrained: str | None = None
    label_mode: str = "linear"
    settings: Config = field(default_factory=dict)
    thin: bool = False
    dice_by_sample: bool = False
    removes_components: bool = False

    @property
    def whole_images(self) -> bool:
        return self.patch_size == "@working_size"


@dataclass(frozen=True, kw_only=True)
class BundleSpec:
    """A task, its data and its recipe.

    Attributes:
        channels: where each is a file of its own.
        beeche2022: that recipe's learning rate and epochs for this data.
        enhance: whether the huang2023 recipe preprocesses these pictures.
        weights_changes: a line for each set of weights that the bundle has had, oldest first.
        notes: a section of the card, in Markdown.
    """

    name: str
    task: str
    modality: str
    dataset: DataSource
    recipe: Recipe
    scheme: LabelScheme
    spatial_dims: int = 2
    in_channels: int = 3
    channels: Channels | None = None
    beeche2022: tuple[float, int] = (0.001, 40)
    enhance: bool = True
    known_failures: tuple[str, ...] = ()
    weights_changes: tuple[str, ...] = ()
    notes: str = ""
