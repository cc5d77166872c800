"""Reads a label of any kind: a mask, or structures by name."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Literal

import numpy as np

from monai_superunet.data.label_sources import CocoImage, LabelSource, StructureFiles
from monai_superunet.data.labels.grids import misfit, on_grid, pasted
from monai_superunet.errors import InputError
from monai_superunet.io import coco, labelme, slicer
from monai_superunet.io.dicom import structures as dicom
from monai_superunet.io.dicom.headers import is_structures
from monai_superunet.io.nifti import affine_in_itk
from monai_superunet.io.reader import read_scan
from monai_superunet.io.scan import Scan

Structures = Iterator[tuple[str, np.ndarray]]
# Takes a structure's own file to 0 for its background, 1 for itself and 2 for ignored pixels.
Decode = Callable[[Path, Scan], np.ndarray]
Kind = Literal["mask", "files", "coco", "labelme", "slicer", "dicom"]


@contextmanager
def blaming(label: object) -> Iterator[None]:
    """Turn a fault found inside the block into a sentence that names `label`."""
    try:
        yield
    except InputError as error:
        if str(error).endswith("."):  # it names its file already
            raise
        raise InputError(f"{label}: {error}.") from None


def kind_of(label: LabelSource) -> Kind:
    if isinstance(label, StructureFiles):
        return "files"
    if isinstance(label, CocoImage):
        return "coco"
    if not label.is_file():
        return "mask"
    if label.suffix.lower() == ".json":
        return "labelme"
    return "slicer" if slicer.has_segments(label) else "dicom" if is_structures(label) else "mask"


def own_grid(label: LabelSource) -> Scan | None:
    """A scan with the label's own size and geometry, where it has them."""
    if isinstance(label, StructureFiles):
        return read_scan(label.files[0][1]) if label.files else None
    with blaming(label):
        if isinstance(label, CocoImage):
            size = coco.image_size(label.file, label.image_id)
        elif (kind := kind_of(label)) == "labelme":
            size = labelme.image_size(label)
        else:
            scan = None if kind == "dicom" else read_scan(label)
            return scan if scan and (kind == "mask" or not slicer.is_empty(scan)) else None
    return size and Scan(np.broadcast_to(np.uint8(0), (1, *size)))


def read_structures(
    label: LabelSource, image: Scan, wanted: Callable[[str], bool], decode: Decode
) -> Structures:
    """Each wanted structure's name, and its mask on the image's grid. A name may come again."""
    with blaming(label):
        if isinstance(label, StructureFiles):
            found = _from_files([pair for pair in label.files if wanted(pair[0])], image, decode)
        elif isinstance(label, CocoImage):
            found = coco.read_categories(label.file, label.image_id, image.size)
        elif (kind := kind_of(label)) == "labelme":
            found = labelme.read_shapes(label, image.size)
        elif kind == "slicer":
            found = _from_segments(label, image, wanted)
        else:
            found = dicom.read_structures(label, image)
        yield from ((name, mask) for name, mask in found if wanted(name))


def _from_files(files: list[tuple[str, Path]], image: Scan, decode: Decode) -> Structures:
    for name, path in files:
        with blaming(path):
            if kind_of(path) == "mask":
                mask = read_scan(path)
                classes = on_grid(decode(path, mask), mask, image)
            else:
                classes = np.zeros(image.size, np.uint8, order="F")
                for _, part in read_structures(path, image, lambda _: True, decode):
                    classes |= part
        yield name, classes == 1
        if classes.max() > 1:
            yield labelme.IGNORE, classes > 1


def _from_segments(path: Path, image: Scan, wanted: Callable[[str], bool]) -> Structures:
    segmentation = slicer.read_segmentation(path)
    scan = segmentation.scan
    if slicer.is_empty(scan):
        layers = [np.zeros(image.size, np.uint8)]
    elif image.spatial_dims == scan.spatial_dims == 2 and not image.plane:
        start = list(segmentation.offset[:2])
        layers = [pasted(layer, start, image.size, "image") for layer in scan.values]
    else:
        grid = _as_slicer_shows(image, scan)
        layers = [on_grid(layer, scan, grid, cropped=True) for layer in scan.values]
    for segment in segmentation.segments:
        if wanted(segment.name):
            yield segment.name, segment.mask(layers[min(segment.layer, len(layers) - 1)])


def _as_slicer_shows(image: Scan, segmentation: Scan) -> Scan:
    """Slicer puts a NIfTI whose qform and sform differ elsewhere than we do."""
    if image.nifti_header is None or image.affine is None:
        return image
    moved = replace(image, affine=affine_in_itk(image.nifti_header), unit="mm")
    return min((moved, image), key=lambda grid: misfit(segmentation, grid))
