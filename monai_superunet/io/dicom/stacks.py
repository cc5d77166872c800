"""Splits the slices of one series into stacks that can each be a volume."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import cast

import numpy as np

from monai_superunet.io.dicom.geometry import Placement
from monai_superunet.io.dicom.grid import SAME_POSITION
from monai_superunet.io.dicom.instances import Instance

Stacks = Iterator[tuple[str, list[Instance]]]


def stacks_in(slices: list[Instance]) -> Stacks:
    """Each stack and its name: by orientation, then by whatever makes positions repeat."""
    # An export may hold one slice twice.
    once = {(s.uid or s.path, *_place(s).position, *s.variants.values()): s for s in slices}
    planes: list[list[Instance]] = []
    for image in once.values():
        plane = next((p for p in planes if _place(image).is_parallel_to(_place(p[0]))), None)
        if plane is None:
            planes.append(plane := [])
        plane.append(image)
    several = sum(len(plane) > 1 for plane in planes) > 1
    for plane in planes:
        view = ("sagittal", "coronal", "axial")[np.abs(_place(plane[0]).normal).argmax()]
        yield from _split(f"{plane[0].series_name} {view if several else ''}", plane)


def is_even(stack: list[Instance]) -> bool:
    gaps = _gaps(stack)
    return bool(np.ptp(gaps) < 0.2 * np.median(gaps))


def grouped(images: list[Instance], keys: Iterable[str]) -> dict[str, list[Instance]]:
    groups = defaultdict(list)
    for key, image in zip(keys, images, strict=True):
        groups[key].append(image)
    return groups


def _split(name: str, slices: list[Instance]) -> Stacks:
    positions = _count_positions(slices)
    for variant in slices[0].variants if 1 < positions < len(slices) else ():
        groups = grouped(slices, [image.variants[variant] for image in slices])
        # Each part must be a whole volume. What cannot be split so is refused when it is read.
        if len(groups) > 1 and all(_count_positions(g) == positions for g in groups.values()):
            for value, group in groups.items():
                yield from _split(f"{name} {variant}{value}", group)
            return
    yield name, slices


def _place(image: Instance) -> Placement:
    return cast(Placement, image.placement)


def _gaps(slices: list[Instance]) -> np.ndarray:
    heights = np.array([_place(image).position for image in slices]) @ _place(slices[0]).normal
    return np.diff(np.sort(heights))


def _count_positions(slices: list[Instance]) -> int:
    return 1 + int((_gaps(slices) > SAME_POSITION).sum())
