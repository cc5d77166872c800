"""Works out a bundle for a user's own data."""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from nibabel import orientations

from monai_superunet.authoring import recipes
from monai_superunet.authoring.devices import for_memory
from monai_superunet.authoring.encoders import Means, choose_pretrained
from monai_superunet.authoring.normalisation import (
    ChannelProfile,
    describe_normalisations,
    normalising_steps,
    profile_channels,
    settle_normalisations,
)
from monai_superunet.authoring.spec import BundleSpec, DataSource, Recipe
from monai_superunet.authoring.volume_plans import (
    VolumeLabel,
    has_no_side,
    plan_patch,
    plan_spacing,
)
from monai_superunet.bundle.config import Config
from monai_superunet.bundle.datasets import CheckedData, DataOptions
from monai_superunet.bundle.metadata import plain_name
from monai_superunet.data.cases import Case, subjects
from monai_superunet.data.channel_cases import channels_of
from monai_superunet.data.checks import check_cases, for_each_case
from monai_superunet.data.scheme import LabelScheme
from monai_superunet.data.splits import split_cases
from monai_superunet.data.survey import settle_labels
from monai_superunet.errors import InputError
from monai_superunet.io.reader import read_image
from monai_superunet.io.scan import describe_size
from monai_superunet.metrics.scores import is_thin, thickness
from monai_superunet.transforms.field_of_view import field_of_view
from monai_superunet.utils.console import say

_PROFILED_CASES = 40
_WHOLE_IMAGE_SIDE, _PRETRAINED_SIDE = 160, 192
_FEW_SUBJECTS = 25
_BRIEF_MINUTES = 3
_MOST_SOFT_CLASSES = 8
# In voxels. Organs are known by their surroundings, and lesions more by their own look.
_LARGE_PATCH, _SMALL_PATCH = 130_000, 36_000
_FUNDUS = "fundus photographs"


@dataclass(frozen=True)
class _Profile:
    """One case's measurements. A volume's size and spacing are in RAS order."""

    size: np.ndarray
    spacing: np.ndarray
    thickness: float
    thin: bool
    fundus: bool
    labelled: bool
    values: list[ChannelProfile]
    volume: VolumeLabel | None


def plan_bundle(
    data: Path, options: DataOptions, means: Means | None = None
) -> tuple[BundleSpec, CheckedData]:
    """A spec that suits the dataset, which is printed, and the dataset once it is checked."""
    cases = options.find(data)
    spatial_dims = _usual_dims(cases)
    scheme = settle_labels(cases, options.meaning, data=data)
    cases = check_cases(cases, spatial_dims, scheme)
    checked = CheckedData(data.resolve().name, cases, scheme, spatial_dims)
    # The held-out cases have no say in the plan.
    spec = plan_for(checked, split_cases(cases).train, means)
    if not spec.recipe.test_share:
        cases = [replace(case, part=None) if case.part == "test" else case for case in cases]
    return spec, replace(checked, cases=cases)


def plan_for(
    checked: CheckedData, training: Sequence[Case], means: Means | None = None
) -> BundleSpec:
    means = means or Means()
    cases, scheme, spatial_dims = checked.cases, checked.scheme, checked.spatial_dims
    some = training[:: len(training) // _PROFILED_CASES + 1]
    profiles = for_each_case(some, lambda case: _profile(case, scheme), "Planning")
    if not any(profile.labelled for profile in profiles):
        raise InputError(
            f"The training labels in '{checked.name}' are empty, so there is nothing to learn."
        )
    channels = max(len(profile.values) for profile in profiles)
    files = channels_of(training)
    methods = settle_normalisations([profile.values for profile in profiles])
    normalise = normalising_steps(methods, separate=bool(files))
    known = list(dict.fromkeys(method.modality for method in methods if method.modality))
    if spatial_dims == 3:
        calibrated = all(method.window for method in methods)
        recipe, kind, how = _plan_volumes(profiles, normalise, calibrated)
    else:
        recipe, kind, how = _plan_pictures(profiles, normalise, len(cases), means)
    is_fundus = kind == _FUNDUS
    modality = " and ".join(known) if known and not is_fundus else kind
    how += "." if is_fundus else describe_normalisations(methods, files)
    recipe = replace(recipe, **recipe_for_classes(scheme))
    # Kvasir-SEG's test part goes by place in its whole list, and means nothing for a few images.
    has_test = any(case.part == "test" and case.layout != "kvasir_seg" for case in cases)
    if recipe.pretrained and len(subjects(cases)) < _FEW_SUBJECTS and not has_test:
        recipe = replace(recipe, test_share=0, validation_share=0.15)
        how += "\n  The cases are too few to spare a test part, so the validation cases are scored."
    if means.memory:
        recipe = for_memory(recipe, len(scheme.names), means.memory)
        how += f"\n  Sized for the GPU, with batches of {recipe.batch_size}."
    name = plain_name(checked.name)
    say(
        f"Plan for {len(cases)} cases: {spatial_dims}-D {modality}, "
        f"{channels} channel{'s' * (channels > 1)}, {len(scheme.names)} classes.\n  {how}"
    )
    return BundleSpec(
        name=name,
        task=f"Segmentation of {name}",
        modality=modality,
        scheme=scheme,
        spatial_dims=spatial_dims,
        in_channels=channels,
        channels=files,
        enhance=channels == 3 and not files,
        recipe=recipe,
        dataset=DataSource(
            title=name,
            source=f"The folder {name}.",
            terms="The terms of the data that this bundle was trained on apply to its weights.",
            split="The data's own parts, with any missing one drawn by subject.",
        ),
    )


def recipe_for_classes(scheme: LabelScheme) -> dict[str, Any]:
    """The settings that the number of classes calls for, whatever the recipe."""
    count = len(scheme.names)
    # Two of three classes may be a left and a right, and each class's share takes memory.
    changes: dict[str, Any] = {"mirror_axes": []} if count > 2 else {}
    return changes | ({"label_mode": "nearest"} if count > _MOST_SOFT_CLASSES else {})


def _usual_dims(cases: Sequence[Case]) -> int:
    found: Counter[int] = Counter()
    for case in cases[:: len(cases) // 7 + 1]:
        with suppress(InputError):  # it is named with the other problems
            found[read_image(case.image).spatial_dims] += 1
    return found.most_common(1)[0][0] if found else 2


def _profile(case: Case, scheme: LabelScheme) -> _Profile:
    scan = read_image(case.source)
    classes = scheme.read(case.label or "", scan)
    marked = (classes > 0) & (classes < len(scheme.names))
    order, upright = np.arange(scan.spatial_dims), classes
    if scan.affine is not None:
        orientation = orientations.io_orientation(scan.affine)
        order = np.argsort(orientation[:, 0])
        if scan.spatial_dims == 3:
            upright = orientations.apply_orientation(classes, orientation)
    spacing = np.array(scan.spacing or [1.0] * scan.spatial_dims)[order]
    volume = VolumeLabel.of(upright, len(scheme.names), spacing) if scan.spatial_dims == 3 else None
    if volume and not scan.spacing:  # it will not be resampled
        volume = replace(volume, widths=volume.widths * np.nan)
    pixels = scan.values
    picture = scan.spatial_dims == 2 and not case.channels
    grey = picture and bool((pixels == pixels[0]).all())
    return _Profile(
        size=np.array(scan.size)[order],
        spacing=spacing,
        volume=volume,
        thickness=thickness(marked),
        thin=is_thin(marked),
        fundus=picture and len(pixels) == 3 and not grey and _is_fundus(pixels),
        labelled=bool(marked.any()),
        values=profile_channels(case, replace(scan, values=pixels[:1]) if grey else scan, marked),
    )


def _is_fundus(pixels: np.ndarray) -> bool:
    red, green, blue = pixels[:, ::8, ::8].mean(axis=(1, 2))
    lit = float(field_of_view(torch.tensor(pixels, dtype=torch.float32)[None]).mean())
    return bool(red > green > blue) and 0.3 < lit < 0.95


def _plan_pictures(
    profiles: list[_Profile], normalise: list[Config], cases: int, means: Means
) -> tuple[Recipe, str, str]:
    size = np.median([profile.size for profile in profiles], axis=0)
    labelled = [profile for profile in profiles if profile.labelled]
    width = float(np.median([min(profile.thickness, size.min()) for profile in labelled]))
    shrink = min(1.0, _WHOLE_IMAGE_SIDE / float(np.sqrt(size.prod())))
    if np.mean([profile.thin for profile in labelled]) < 0.5 and width * shrink >= 6:
        if network := choose_pretrained(cases, means):
            shrink = _PRETRAINED_SIDE / float(np.sqrt(size.prod()))
        working = [max(32, round(side * shrink / 32) * 32) for side in size]
        recipe = recipes.large_structures(working, normalise=normalise)
        recipe = recipes.on_pretrained(recipe, network, cases) if network else recipe
        return recipe, "pictures", f"Large structures: whole images at {describe_size(working)}"
    if np.mean([profile.fundus for profile in profiles]) > 0.8:
        how = "Thin structures: patches of the field of view, with its lighting evened"
        return (
            recipes.fundus(brief=0 < (means.minutes or 0) <= _BRIEF_MINUTES),
            _FUNDUS,
            how,
        )
    scale = round(float(np.clip(6 / width, 0.05, 1)), 2)
    how = f"Thin or small structures: patches, at {scale:.0%} of the images' size"
    return recipes.thin_structures(scale, normalise=normalise), "pictures", how


def _plan_volumes(
    profiles: list[_Profile], normalise: list[Config], calibrated: bool
) -> tuple[Recipe, str, str]:
    labels = [profile.volume for profile in profiles if profile.volume]
    extent = np.median([profile.size * profile.spacing for profile in profiles], axis=0)
    spacing = plan_spacing([profile.spacing for profile in profiles], extent, labels)
    mirrored, rounded = has_no_side(labels), [float(f"{step:.4g}") for step in spacing]
    patch = plan_patch(extent, spacing, _SMALL_PATCH if mirrored else _LARGE_PATCH)
    recipe = recipes.volumes(patch, rounded, normalise=normalise, calibrated=calibrated)
    if mirrored:
        cropped = bool((patch * spacing / extent).prod() > 0.1)
        recipe = recipes.lesions(recipe, cropped=cropped, calibrated=calibrated)
    patches = "Mirrored patches" if mirrored else "Patches"
    how = f"{patches} of {describe_size(patch)} at {describe_size(rounded)} mm"
    return recipe, "volumes of unknown modality", how
