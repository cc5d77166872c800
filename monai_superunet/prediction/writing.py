"""Writes one case's masks, probabilities, pictures and journal entry."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from monai_superunet.analysis.measurements import measure_mask
from monai_superunet.data.scheme import LabelScheme
from monai_superunet.errors import InputError
from monai_superunet.io.files import OVERLAYS, PROBABILITIES
from monai_superunet.io.masks import write_mask, write_probabilities
from monai_superunet.io.scan import Scan
from monai_superunet.io.segments import FORMATS, write_segments
from monai_superunet.prediction import sources
from monai_superunet.prediction.corrections import find_corrections, read_correction
from monai_superunet.prediction.journal import Entry, file_digest, read_entry
from monai_superunet.reports.views import ViewFolder
from monai_superunet.utils.storage import replacing

Item = dict[str, Any]
_UNJUDGED = {"uncertainty": None, "review": False, "review_reason": ""}


def output_paths(folder: Path, name: str, spatial_dims: int) -> tuple[Path, Path, Path]:
    """Where a case's mask, overlay and probabilities go."""
    mask, chances = (".png", ".tif") if spatial_dims == 2 else (".nii.gz", ".nii.gz")
    return (
        folder / f"{name}{mask}",
        folder / OVERLAYS / f"{name}.jpg",
        folder / PROBABILITIES / f"{name}{chances}",
    )


@dataclass
class CaseWriter:
    """Writes cases to `folder`. The settings are those of `MaskFolder`."""

    folder: Path
    spatial_dims: int
    scheme: LabelScheme
    probabilities: bool
    overwrite: bool
    formats: Sequence[str]
    pixel_size: float | None
    made_by: str
    trained_on: Collection[str]

    def __post_init__(self) -> None:
        self.views = ViewFolder(self.folder, "predict")
        self.thin: Collection[str] | None = None
        self.problems: list[str] = []

    def paths(self, name: str) -> list[Path]:
        """The files that a case is asked to have."""
        usual = output_paths(self.folder, name, self.spatial_dims)[: 2 + self.probabilities]
        return [*usual, *(self.folder / f"{name}{FORMATS[format]}" for format in self.formats)]

    def write(self, case: Item) -> None:
        name, scan, mask = case["name"], case["scan"], _array(case["pred"])
        mask_path, _, chances_path = output_paths(self.folder, name, self.spatial_dims)
        entry = read_entry(self.folder, name) or Entry(name, "", mask_path.name, files={})
        sources.set_source(entry, Path(case["source"]), self.folder)
        entry.trained_on = bool(self.trained_on) and scan.fingerprint() in self.trained_on
        self.thin = case.get("thin")
        reference = _array(case["label"]) if "label" in case else None
        # Looked for now, and not when the run began: a user may be correcting while it goes on.
        corrections = {} if self.overwrite else find_corrections(entry, self.folder)
        if corrections and not (entry.files is None and self._holds(entry, scan, mask)):
            self.keep(entry, corrections, scan, reference)
        else:
            entry.corrections, entry.scheme, entry.made_by = {}, self.scheme.to_json(), None
            sources.record_image(entry, scan)
            self._write_masks(entry, mask, scan)
            review = _UNJUDGED if case.get("review") is None else asdict(case["review"])
            self._describe(entry, mask, scan, reference, review)
        if self.probabilities:
            write_probabilities(chances_path, np.asarray(case["probabilities"]), scan)
        elif not entry.corrections:
            chances_path.unlink(missing_ok=True)  # they would belong to an earlier mask
        entry.made_by = self.made_by
        entry.save(self.folder)

    def keep(
        self,
        entry: Entry,
        corrections: dict[str, str],
        scan: Scan,
        reference: np.ndarray | None = None,
    ) -> None:
        """Leave a user's files as they are, and make the rest of the case agree with the latest."""
        path = self.folder / next(iter(corrections))
        entry.corrections, entry.files = corrections, entry.files or {}
        if not entry.digest:
            sources.record_image(entry, scan)
        try:
            mask = read_correction(entry, path, scan, self.scheme)
        except InputError as error:
            cause = str(error).removeprefix(f"{path}: ")
            reason = f"{path.name} was changed and is kept, but cannot be measured: {cause}"
            entry.scheme = entry.scheme or self._scheme_of_version_1(entry)
            self._draw(entry, np.zeros(scan.size, np.uint8), scan, reference)
            flag = _UNJUDGED | {"review": True, "review_reason": reason}
            entry.rows = [{"class": name, **flag} for name in self.scheme.names[1:]]
            self.problems += [f"{format} of {entry.name}: {reason}" for format in self.formats]
            return
        entry.scheme = entry.scheme or self.scheme.to_json()
        self._write_masks(entry, mask, scan)
        review = _UNJUDGED
        if not sources.is_unchanged(entry, self.folder):
            reason = "The image has changed since this mask was made and corrected."
            review = _UNJUDGED | {"review": True, "review_reason": reason}
        self._describe(entry, mask, scan, reference, review)

    def _scheme_of_version_1(self, entry: Entry) -> dict[str, Any]:
        """Version 1 stored the classes' names alone, in rows that are about to be replaced."""
        names = ["background", *(row["class"] for row in entry.rows)]
        if names[1:] in ([], list(self.scheme.names[1:])):
            return self.scheme.to_json()
        return LabelScheme.from_values(names, range(len(names))).to_json()

    def _holds(self, entry: Entry, scan: Scan, mask: np.ndarray) -> bool:
        try:
            return np.array_equal(self.scheme.read_mask(self.folder / entry.mask, scan), mask)
        except InputError:
            return False

    def _write_masks(self, entry: Entry, mask: np.ndarray, scan: Scan) -> None:
        values = LabelScheme.from_json(entry.scheme or self.scheme.to_json()).values
        self._put(entry, entry.mask, lambda path: write_mask(path, mask, scan, values))
        for format, ending in FORMATS.items():
            name = f"{entry.name}{ending}"
            # A copy from an earlier run would no longer agree with the mask.
            earlier = name in entry.file_names and (self.folder / name).exists()
            if format in self.formats or earlier:
                write = partial(
                    write_segments, format, mask=mask, scan=scan, class_names=self.scheme.names
                )
                try:
                    self._put(entry, name, write)
                except InputError as error:
                    self.problems.append(f"{format} of {entry.source}: {error}")

    def _put(self, entry: Entry, name: str, write: Callable[[Path], None]) -> None:
        if name in entry.corrections:
            return
        path = self.folder / name
        with replacing(path) as draft:
            write(draft)
            # Both the old file and the new are ours until the swap, in case of a kill.
            old = [file_digest(path)] if path.is_file() else []
            files = entry.files = (entry.files or {}) | {name: [file_digest(draft), *old]}
            entry.save(self.folder)
        del files[name][1:]

    def _describe(
        self, entry: Entry, mask: np.ndarray, scan: Scan, reference: np.ndarray | None, review: Item
    ) -> None:
        self._draw(entry, mask, scan, reference)
        rows = measure_mask(
            mask,
            self.scheme.names,
            scan=scan,
            image=scan,
            pixel_size=self.pixel_size,
            thin=self.thin,
        )
        entry.rows, entry.pixel_size = [row | review for row in rows], self.pixel_size

    def _draw(
        self, entry: Entry, mask: np.ndarray, scan: Scan, reference: np.ndarray | None
    ) -> None:
        overlay = output_paths(self.folder, entry.name, self.spatial_dims)[1]
        self.views.write(
            entry.name,
            scan,
            mask,
            reference,
            ignore_index=self.scheme.ignore_index,
            overlay=overlay,
        )


def _array(tensor: Any) -> np.ndarray:
    return np.asarray(tensor.detach().cpu().numpy())
