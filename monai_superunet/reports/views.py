"""The pictures that a page shows of each case: a thumbnail, the image, and masks to lay over it.

They are files beside the page, so that it loads only those in view. A volume's slices are stacked
in a few tall sheets.
"""

import hashlib
import os
import zlib
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from monai_superunet.io.files import OVERLAYS
from monai_superunet.io.masks import PALETTE
from monai_superunet.io.scan import Scan
from monai_superunet.reports import overlays
from monai_superunet.utils.storage import read_json, replacing, write_json

_THUMBNAIL = 192
_SLICE_SIDE = 768
_SHEET_HEIGHT = 4096
_IGNORED = (150, 150, 150)
# The patient's directions at the left, top, right and bottom of a slice across R, A and S.
_SIDES = ("PSAI", "LSRI", "LARP")


@dataclass(frozen=True)
class ViewFolder:
    """Where a command keeps its page's pictures. Hidden, so that they are never taken as input."""

    output: Path
    command: str

    @property
    def path(self) -> Path:
        return self.output / OVERLAYS / f".{self.command}-report"

    def read(self, name: str) -> dict[str, Any] | None:
        """What the page needs to know of a case's pictures, if it has any."""
        return read_json(self._file(name, "json")) if self.has(name) else None

    def has(self, name: str) -> bool:
        return self._file(name, "json").exists()

    def keep_only(self, names: Iterable[str]) -> None:
        kept = set(map(_id, names))
        for path in self.path.glob("*"):
            if path.name.partition(".")[0] not in kept:
                path.unlink()

    def write(
        self,
        name: str,
        scan: Scan,
        mask: np.ndarray,
        reference: np.ndarray | None = None,
        *,
        ignore_index: int | None = None,
        overlay: Path | None = None,
    ) -> None:
        """Write a case's pictures, and its overlay too if that has a path."""
        self._file(name, "json").unlink(missing_ok=True)  # it comes last, as the sign of a full set
        masks = {"mask": mask} if reference is None else {"mask": mask, "reference": reference}
        if scan.spatial_dims == 2:
            picture = overlays.fitted_picture(scan)
            self._save(picture, name, "image0.jpg", quality=85)
            layers = {key: overlays.class_picture(own, picture.size) for key, own in masks.items()}
            plane = np.asarray(layers["mask"]).T
            for layer, classes in layers.items():
                self._save_layer(classes, name, f"{layer}0.png", ignore_index)
            view: dict[str, Any] = {"size": picture.size}
        else:
            view, picture, plane = self._write_slices(name, scan, masks, ignore_index)
        if ignore_index is not None:
            plane = plane * (plane != ignore_index)
        painted = overlays.paint(picture, plane)
        if overlay:
            whole = painted if scan.spatial_dims == 2 else overlays.draw_overlay(scan, mask)
            with replacing(overlay) as draft:
                whole.save(draft, "JPEG", quality=90)
        self._save(painted.reduce(-(-max(painted.size) // _THUMBNAIL)), name, "small.jpg")
        # A reader's mark holds for as long as the mask is the same.
        view["version"] = zlib.crc32(np.ascontiguousarray(mask).data)
        write_json(self._file(name, "json"), {"id": _id(name), "layers": list(masks), **view})

    def _write_slices(
        self, name: str, scan: Scan, masks: dict[str, np.ndarray], ignore_index: int | None
    ) -> tuple[dict[str, Any], Image.Image, np.ndarray]:
        """Returns the view's facts, with the picture and the mask of the slice that it opens at."""
        (volume, *turned), extent = overlays.upright(scan, scan.values[0], *masks.values())
        spacing = extent / volume.shape
        # Across thick slices, the plane that they were taken in is the only sharp one.
        axis = int(spacing.argmax()) if spacing.max() > 1.5 * spacing[2] else 2
        window = overlays.volume_window(volume, turned[-1])
        grey, *stacks = (np.moveaxis(v, axis, 0).swapaxes(1, 2)[:, ::-1] for v in (volume, *turned))
        slices, rows, columns = grey.shape
        factor = min(1, _SLICE_SIDE / max(rows, columns))
        width, height = max(1, round(columns * factor)), max(1, round(rows * factor))
        per_sheet = _SHEET_HEIGHT // height
        for sheet, first in enumerate(range(0, slices, per_sheet)):
            part = slice(first, first + per_sheet)
            size = width, height * len(grey[part])
            picture = Image.fromarray(overlays.as_bytes(grey[part], window).reshape(-1, columns))
            self._save(
                picture.resize(size, Image.Resampling.BOX), name, f"image{sheet}.jpg", quality=90
            )
            for layer, stack in zip(masks, stacks, strict=True):
                classes = overlays.class_picture(stack[part].reshape(-1, columns).T, size)
                self._save_layer(classes, name, f"{layer}{sheet}.png", ignore_index)
        start = overlays.fullest_slice(np.any(stacks, axis=0), 0)
        sides = np.delete(extent, axis)
        view = {"size": (width, height), "aspect": sides[0] / sides[1], "slices": slices}
        view |= {"perSheet": per_sheet, "start": start}
        view |= {"sides": "" if scan.affine is None else _SIDES[axis]}
        small = np.rint(sides * _THUMBNAIL / sides.max()).clip(min=1).astype(int).tolist()
        picture = Image.fromarray(overlays.as_bytes(grey[start], window))
        picture = picture.resize(small, Image.Resampling.BILINEAR).convert("RGB")
        return view, picture, stacks[0][start].T

    def _save_layer(
        self, classes: Image.Image, name: str, ending: str, ignore_index: int | None
    ) -> None:
        # With no more colours than it needs, a two-class mask takes one bit a pixel.
        palette = PALETTE[: max(2, int(np.asarray(classes).max()) + 1)].copy()
        if ignore_index is not None:
            palette[ignore_index : ignore_index + 1] = _IGNORED
        classes.putpalette(palette.tobytes())
        self._save(classes, name, ending, compress_level=2, transparency=0)

    def _save(self, picture: Image.Image, name: str, ending: str, **options: Any) -> None:
        with replacing(self._file(name, ending)) as draft:
            picture.save(draft, "PNG" if ending.endswith("png") else "JPEG", **options)

    def _file(self, name: str, ending: str) -> Path:
        return self.path / f"{_id(name)}.{ending}"


def _id(name: str) -> str:
    """Needs no escaping in an address, whatever the name."""
    return hashlib.sha256(os.fsencode(name)).hexdigest()[:16]
