"""Finds and checks the data that a bundle is trained or scored on."""

import atexit
import shutil
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from monai_superunet.bundle.files import Bundle
from monai_superunet.data.cases import Case, Split
from monai_superunet.data.channels import Channels
from monai_superunet.data.checks import check_cases
from monai_superunet.data.layouts import find_cases
from monai_superunet.data.sample import write_sample
from monai_superunet.data.scheme import LabelOptions, LabelScheme
from monai_superunet.data.survey import settle_labels
from monai_superunet.errors import InputError
from monai_superunet.utils.console import say


@dataclass(frozen=True)
class DataOptions:
    """What the user said of a dataset: which files, whose they are, and what the labels mean."""

    images: str | Sequence[str] | None = None
    labels: str | Sequence[str] | None = None
    subject: str | None = None
    meaning: LabelOptions = field(default_factory=LabelOptions)
    unlabelled: bool = False

    def find(
        self, data: Path, layout: str | None = None, channels: Channels | None = None
    ) -> list[Case]:
        return find_cases(
            data,
            layout,
            images=self.images,
            labels=self.labels,
            subject=self.subject,
            channels=channels,
            unlabelled=self.unlabelled,
        )


@dataclass(frozen=True)
class CheckedData:
    """A dataset whose every file has been read.

    Attributes:
        sample: the folder of the generated sample, if the cases are that.
        split: of the cases, where a study has drawn it already.
    """

    name: str
    cases: list[Case]
    scheme: LabelScheme
    spatial_dims: int
    sample: Path | None = None
    split: Split | None = None


def check_data(
    cases: list[Case], data: Path, options: DataOptions, bundle: Bundle, *, same_classes: bool
) -> CheckedData:
    """Settle what the labels mean, and read every case.

    With `same_classes` the labels must have `bundle`'s classes. Otherwise a shipped bundle lends
    only its recipe, unless the cases are its own dataset.
    """
    _check_channels(cases, bundle)
    own_dataset = {case.layout for case in cases} & _layouts_of(bundle)
    keeps = same_classes or own_dataset or not bundle.is_shipped
    scheme = settle_labels(
        cases, options.meaning, data=data, trained=bundle.scheme if keeps else None
    )
    dims = bundle.spatial_dims
    return CheckedData(data.resolve().name, check_cases(cases, dims, scheme), scheme, dims)


def sample_data(bundle: Bundle) -> CheckedData:
    """A small generated dataset with `bundle`'s classes, which lasts until Python exits."""
    say(sample_notice(bundle))
    folder = Path(tempfile.mkdtemp())
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    keys = [channel.key for channel in bundle.channels.members] if bundle.channels else []
    write_sample(folder, bundle.spatial_dims, len(bundle.scheme.names), keys)
    dims, names = bundle.spatial_dims, bundle.scheme.names
    scheme = LabelScheme.from_values(names, range(len(names)))
    cases = check_cases(find_cases(folder, channels=bundle.channels), dims, scheme)
    return CheckedData("a generated sample", cases, scheme, dims, folder)


def sample_notice(bundle: Bundle) -> str:
    return (
        "No --dataset_dir was given, so this run trains on a small GENERATED SAMPLE of vessel-like "
        "trees. It shows that the bundle works; its weights and scores say nothing about real "
        f"images. The real data: {bundle.metadata['data_source']} Pass its folder as --dataset_dir."
    )


def public_sources(cases: Sequence[Case]) -> list[Bundle]:
    """The shipped bundles whose datasets `cases` come from, by their layout or their pixels."""
    holds = {}
    for bundle in sorted(Bundle.shipped(), key=lambda one: len(one.metadata["data_references"])):
        known = {case["fingerprint"] for part in bundle.split.values() for case in part}
        layouts = _layouts_of(bundle)
        holds[bundle] = {c.name for c in cases if c.layout in layouts or c.fingerprint in known}
    found = []
    while holds[best := max(holds, key=lambda bundle: len(holds[bundle]))]:
        found.append(best)
        holds = {bundle: names - holds[best] for bundle, names in holds.items()}
    return found


def _check_channels(cases: Sequence[Case], bundle: Bundle) -> None:
    if bundle.channels or not (own := cases[0].channels):
        return
    raise InputError(
        f"The data has a file for each channel ({Channels(own.channels)}), and this bundle takes "
        "one file for each case. Choose one channel with --images, or use `superunet train` "
        "without --bundle, which plans for all of them."
    )


def _layouts_of(bundle: Bundle) -> set[str | None]:
    layout = bundle.config("train")["layout"]
    return {"fundus", "chase_db1", "hrf", "idrid"} if layout == "fundus" else {layout} - {None}
