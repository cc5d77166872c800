"""Pairs predictions with their labels, and reads both as the same classes."""

import json
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from monai_superunet.data.both_sides import settle_predictions
from monai_superunet.data.cases import Case
from monai_superunet.data.finding_labels import find_labels
from monai_superunet.data.label_sources import LabelSource, StructureFiles
from monai_superunet.data.labels.grids import covering, on_grid
from monai_superunet.data.labels.matching import without_unlisted
from monai_superunet.data.labels.options import parse_options
from monai_superunet.data.labels.sources import kind_of, own_grid
from monai_superunet.data.naming import distinct_names
from monai_superunet.data.scheme import LabelOptions, LabelScheme
from monai_superunet.data.survey import survey_labels
from monai_superunet.errors import InputError, listing
from monai_superunet.io.files import stem
from monai_superunet.io.masks import read_probabilities
from monai_superunet.io.reader import read_scan
from monai_superunet.io.scan import Scan
from monai_superunet.prediction.writing import output_paths
from monai_superunet.workflows.saved_masks import entries_of, find_masks


def pair_predictions(
    predictions: str, labels: str, *, partial: bool = False
) -> tuple[list[Case], list[dict[str, str]]]:
    """Cases with a prediction as their image, and a row for each file without a partner."""
    masks = find_masks(predictions)
    found = find_labels(labels, masks)
    names = dict(zip(masks, distinct_names(masks), strict=True))
    alone = [mask for mask in masks if mask not in found.label_of]
    missing = [f"{mask}: no label found." for mask in alone]
    missing += [f"{label}: no prediction found." for label in found.spare]
    heading = "Cannot pair each prediction with one label."
    if found.problems or not found.label_of:
        advice = "A pattern such as 'folder/*_mask.png' picks one set."
        raise listing(f"{heading} {advice}", [*found.problems, *missing])
    if missing and not partial:
        advice = f"--partial scores the {len(found.label_of)} that pair up, and records the rest."
        raise listing(f"{heading} {advice}", missing)
    unpaired = [{"case": names[mask], "unpaired": "no label"} for mask in alone]
    unpaired += [{"case": _name(label), "unpaired": "no prediction"} for label in found.spare]
    return [
        Case(names[m], m, label, names[m])
        for m in masks
        if (label := found.label_of.get(m)) is not None
    ], unpaired


class PairReader:
    """Reads a prediction and its label as the same class numbers. It prints their `scheme`."""

    def __init__(
        self, cases: Sequence[Case], labels: Path, options: LabelOptions, predicted: str | None
    ) -> None:
        told = predicted or parse_options(options).rest()
        stored = None if told else _stored_scheme([case.image for case in cases])
        survey = survey_labels(
            cases, options, data=_dataset(labels), trained=stored, grid=self.grid, rename=True
        )
        self._read_mask: Callable[..., np.ndarray]
        # Of the predictions' classes, the numbers of those that are scored.
        self._scored: list[int] | None = None
        if stored:
            self.scheme, self._read_mask = survey.scheme, stored.read_mask
            if options.classes:
                self.scheme, self._scored = without_unlisted(survey.scheme)
            replace(survey, scheme=self.scheme).show()
        else:
            grids = {case.name: case for case in cases}
            self.scheme, theirs = settle_predictions(
                survey,
                [replace(case, label=case.image) for case in cases],
                lambda case: self.grid(grids[case.name]),
                predicted,
            )
            self._read_mask = theirs.read

    def read(self, case: Case) -> tuple[np.ndarray, np.ndarray, Scan]:
        """The predicted classes, the true ones, and the scan whose grid both have."""
        grid = self.grid(case)
        mask = self._read_mask(case.image, grid, other="label")
        if self._scored:
            numbers = np.zeros(256, np.uint8)
            numbers[self._scored] = range(len(self._scored))
            mask = numbers[mask]
        return mask, self.scheme.read(_label(case), grid, other="prediction"), grid

    def grid(self, case: Case) -> Scan:
        """The label's grid, unless it may be cropped or has none."""
        label = _label(case)
        own = own_grid(label)
        if own is not None and kind_of(label) != "slicer":
            return own
        theirs = own_grid(case.image)
        if own and theirs and kind_of(case.image) == "slicer":
            return covering(theirs, own)
        if (grid := theirs or own) is None:
            raise InputError(f"Neither {case.image} nor {label} has a grid. Save one as a mask.")
        return grid

    def probabilities(self, case: Case, grid: Scan) -> np.ndarray | None:
        """Those that `predict` saved beside the case's mask, if any."""
        saved = output_paths(case.image.parent, stem(case.image), grid.spatial_dims)[2]
        if not saved.exists():
            return None
        mask = read_scan(case.image)
        chances = read_probabilities(saved, mask.size)
        if self._scored and max(self._scored) <= len(chances):
            chances = chances[[number - 1 for number in self._scored[1:]]]
        if len(chances) != len(self.scheme.names) - 1:
            return None  # they are of other classes than those scored
        return np.stack([on_grid(own, mask, grid, other="label") for own in chances])


def _stored_scheme(masks: Sequence[Path]) -> LabelScheme | None:
    """The scheme that `predict` wrote all these masks with, if it did."""
    schemes = [entry.scheme for entry in entries_of(masks).values()]
    if len(schemes) < len(masks) or len(set(map(json.dumps, schemes))) > 1 or not schemes[0]:
        return None
    return LabelScheme.from_json(schemes[0])


def _dataset(labels: Path) -> Path:
    """The folder that may declare the classes: the labels' own, or the one above it."""
    folder = next(path for path in (labels.absolute(), *labels.absolute().parents) if path.is_dir())
    above = not (folder / "dataset.json").exists() and folder.name.lower().startswith("labels")
    return folder.parent if above else folder


def _label(case: Case) -> LabelSource:
    assert case.label is not None
    return case.label


def _name(label: LabelSource) -> str:
    if isinstance(label, StructureFiles) and len({path.parent for _, path in label.files}) == 1:
        return str(label.files[0][1].parent if len(label.files) > 1 else label.files[0][1])
    return stem(label) if isinstance(label, Path) else str(label)
