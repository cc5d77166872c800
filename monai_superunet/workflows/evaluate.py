"""Scores masks that are already on disk, whichever program made them."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from monai_superunet.data.cases import Case
from monai_superunet.data.checks import for_each_case
from monai_superunet.data.classes import survey_labels
from monai_superunet.data.labels import read_label
from monai_superunet.data.layouts import LAYOUTS
from monai_superunet.data.naming import distinct_names
from monai_superunet.data.pairing import expand, labels_among, match
from monai_superunet.errors import listing
from monai_superunet.io.files import find_scans, stem
from monai_superunet.io.masks import read_probabilities
from monai_superunet.io.reader import read_scan
from monai_superunet.metrics import score_case
from monai_superunet.prediction.journal import read_journal
from monai_superunet.prediction.writing import output_paths
from monai_superunet.utils.console import say


def score_saved(predictions: str, labels: str, fov: str | None = None) -> pd.DataFrame:
    """A row of scores for each prediction. Each argument is a folder, a file or a pattern."""
    masks = expand(predictions, Path())
    label_of = _partners(masks, labels, "label")
    fov_of = _partners(masks, fov, "field-of-view mask") if fov else {}
    names = distinct_names(masks)
    cases = [Case(n, mask, label_of[mask], n) for n, mask in zip(names, masks, strict=True)]
    values = survey_labels(cases)
    if len(values) == 2 and any(read_scan(mask).indices is not None for mask in masks[:1]):
        values = max(values, survey_labels([Case("", m, m, "") for m in masks]), key=len)
    journals = {folder: read_journal(folder) for folder in {mask.parent for mask in masks}}
    seen = {
        f / entry.mask for f, entries in journals.items() for entry in entries if entry.trained_on
    }

    def score(case: Case) -> dict[str, Any]:
        grid = read_scan(label_of[case.image])
        mask = read_label(case.image, values, grid, "label")
        saved = output_paths(case.image.parent, stem(case.image), grid.spatial_dims)[2]
        scores = score_case(
            mask,
            read_label(label_of[case.image], values),
            read_probabilities(saved, mask.shape) if saved.exists() else None,
            spacing=grid.spacing,
            region=read_label(fov_of[case.image], (0, 1), grid, "label") if fov else None,
        )
        unit = "mm" if grid.spacing else "pixels"
        return {"case": case.name, **scores, "hd95_unit": unit, "trained_on": case.image in seen}

    return pd.DataFrame(for_each_case(cases, score, "Scoring"))


def _partners(masks: Sequence[Path], pattern: str, kind: str) -> dict[Path, Path]:
    files = expand(pattern, Path())
    if len(masks) == len(files) == 1 and Path(pattern).is_file():
        return {masks[0]: files[0]}
    if Path(pattern).is_dir():
        if kind == "label" and (official := _official_labels(masks, Path(pattern))):
            return official
        files = labels_among(files, Path(pattern))
    partners, problems = match(masks, files, spare_labels=True)
    problems += [f"{mask}: no {kind} found." for mask in masks if mask not in partners]
    if problems:
        advice = "A pattern such as 'folder/*_mask.png' picks one set."
        raise listing(f"Cannot pair each prediction with one {kind}. {advice}", problems)
    if kind == "label" and (spare := sorted(set(files) - set(partners.values()))):
        names = ", ".join(path.name for path in spare[:5]) + (", …" if len(spare) > 5 else "")
        say(f"Warning: {len(spare)} labels have no prediction and are not scored: {names}")
    return partners


def _official_labels(masks: Sequence[Path], folder: Path) -> dict[Path, Path]:
    """The first observer's labels, where `folder` is a known dataset as downloaded."""
    files = find_scans(folder)
    for name, layout in LAYOUTS.items():
        labels = {stem(case.image): case.label for case in layout(files) if case.label}
        if name != "rose" and all(stem(mask) in labels for mask in masks):
            say(f"Scoring {len(masks)} of {len(labels)} cases against the {name} reference labels.")
            return {mask: labels[stem(mask)] for mask in masks}
    return {}
