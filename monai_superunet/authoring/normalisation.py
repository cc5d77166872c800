"""Settles each channel's modality, and so how its values are normalised."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch

from monai_superunet.bundle.config import Config
from monai_superunet.bundle.entries import normalising, on_image
from monai_superunet.data import modalities
from monai_superunet.data.cases import Case
from monai_superunet.data.channel_names import declared_names
from monai_superunet.data.channels import Channels
from monai_superunet.io.files import stem
from monai_superunet.io.scan import Scan
from monai_superunet.transforms.calibrated import MOST_MEAN_SUV, hounsfield_units

_SAMPLED = 200_000


@dataclass(frozen=True)
class ChannelProfile:
    """One channel of one case.

    Attributes:
        stated: the modality that its header, its air or its name gives.
        like_ct: whether its values alone suggest CT.
        hounsfield: whether they can be Hounsfield units, if it is CT.
        uptake: whether they can be proportional to uptake, if it is PET.
        marked: a sample of its labelled values, in those units if they are.
    """

    stated: str | None
    like_ct: bool
    hounsfield: bool
    uptake: bool
    mean: float
    marked: np.ndarray


@dataclass(frozen=True)
class Normalisation:
    """A channel's modality, if known, and its entry for `NormalizeChannelsd`."""

    modality: str | None = None
    method: str = "standardize"
    window: tuple[float, float] | None = None

    def __str__(self) -> str:
        if self.window:
            return "clipped to {:g} to {:g} HU".format(*self.window)
        return {
            "suv": "taken as SUV, on a logarithmic scale",
            "uptake": "relative to each image's own uptake, on a logarithmic scale",
            "standardize": "standardised image by image",
        }[self.method]


def profile_channels(case: Case, scan: Scan, marked: np.ndarray) -> list[ChannelProfile]:
    codes = [own.modality for own in scan.channels] or [scan.modality] * len(scan.values)
    names = _names(case, len(scan.values))
    return [
        _profile(values, marked, modalities.modality_coded(code), own)
        for values, code, own in zip(scan.values, codes, names, strict=True)
    ]


def settle_normalisations(cases: Sequence[Sequence[ChannelProfile]]) -> list[Normalisation]:
    """One for each channel. Grey pictures among colour ones have no say."""
    count = max(map(len, cases))
    return list(map(_settled, zip(*(own for own in cases if len(own) == count), strict=True)))


def describe_normalisations(methods: Sequence[Normalisation], files: Channels | None) -> str:
    """The end of the plan's sentence, with a line for each channel where they differ."""
    if not files and len(set(map(str, methods))) == 1:
        return f", {methods[0]}."
    names = files.names if files else range(len(methods))
    lines = [
        f"Channel {name}: {method.modality or 'unknown modality'}, {method}."
        for name, method in zip(names, methods, strict=True)
    ]
    if files:
        lines.append(f"The labels, and so the masks, lie on the grid of {files.names[files.grid]}.")
    return "\n  ".join([".", *lines])


def _settled(profiles: Sequence[ChannelProfile]) -> Normalisation:
    stated = Counter(profile.stated for profile in profiles if profile.stated)
    if len(stated) > 1:
        return Normalisation(" and ".join(sorted(stated)))
    modality = next(iter(stated)) if 2 * stated.total() >= len(profiles) else None
    # One MRI may look like CT by chance, but its values change from scan to scan.
    if not modality and np.mean([profile.like_ct for profile in profiles]) >= 0.8:
        modality = "CT"
    if modality == "CT" and np.mean([profile.hounsfield for profile in profiles]) >= 0.5:
        marked = np.concatenate([profile.marked for profile in profiles])
        # Wider than the structures' own range, so that their surroundings stay visible.
        low, high = np.rint(np.percentile(marked, (0.5, 99.5)) + np.array([-50, 50])).tolist()
        return Normalisation("CT", "window", (low, high))
    if modality == "PET" and all(profile.uptake for profile in profiles):
        in_suv = max(profile.mean for profile in profiles) < MOST_MEAN_SUV / 2
        return Normalisation("PET", "suv" if in_suv else "uptake")
    return Normalisation(modality)


def normalising_steps(channels: Sequence[Normalisation], *, separate: bool) -> list[Config]:
    """The transforms' configs. Without `separate`, a picture's channels are its colours."""
    matching, standardising = normalising(None)
    if not separate and all(channel.method == "standardize" for channel in channels):
        return [matching, standardising]
    if len(channels) == 1 and (window := channels[0].window):
        low, high = window
        clipping = normalising([low, high, (low + high) / 2, (high - low) / 4])[1]
        return [matching, on_image(".transforms.RestoreHounsfieldd"), clipping]
    methods = [list(channel.window) if channel.window else channel.method for channel in channels]
    return [matching, on_image(".transforms.NormalizeChannelsd", methods=methods)]


def _profile(
    values: np.ndarray, marked: np.ndarray, header: str | None, names: Sequence[str]
) -> ChannelProfile:
    step = int(np.ceil((values.size / _SAMPLED) ** (1 / values.ndim)))
    sample = values[(slice(None, None, step),) * values.ndim].astype(np.float32)
    inside = values[marked]
    restored = hounsfield_units(torch.from_numpy(sample)[None, None])
    offset = float(sample.max()) - float(restored.max())
    air = modalities.shows_air(sample)
    named = next(filter(None, map(modalities.modality_in, names)), None)
    soft = modalities.shows_soft_tissue(sample) or modalities.shows_offset_tissue(sample)
    return ChannelProfile(
        # Phase images reach -500 too, so a name's MRI is overruled only by air's own value.
        stated=header or ("CT" if air and (not named or _peaks_at_air(sample)) else named),
        like_ct=air or soft,
        # A file called CT or PET may have been scaled to bytes, or standardised.
        hounsfield=values.dtype != np.uint8 and bool(np.ptp(sample) > 50),
        uptake=values.dtype != np.uint8 and bool(np.percentile(sample, 1) > -sample.mean()),
        mean=float(sample.mean()),
        marked=inside[:: len(inside) // 5000 + 1].astype(np.float32) - offset,
    )


def _peaks_at_air(sample: np.ndarray) -> bool:
    return bool(-1100 < np.median(sample[sample < -500]) < -900)


def _names(case: Case, count: int) -> list[list[str]]:
    """For each channel, the names that may give its modality, the surest first."""
    if case.channels:
        return [[channel.name] for channel in case.channels.channels]
    declared = declared_names(case.image)
    own = _path_names(case.image) if count == 1 else []
    fits = len(declared) == count
    return [[declared.get(number, "") * fits, *own] for number in range(count)]


def _path_names(image: Path) -> list[str]:
    return [stem(image), *(folder.name for folder in image.absolute().parents[:2])]
