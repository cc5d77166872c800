"""Where an image's voxels lie in a viewer that reads files with ITK, as 3D Slicer does.

ITK takes a picture's spacing from its DPI and ignores its EXIF orientation. We do the opposite.
"""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import SimpleITK
from nibabel import affines
from PIL import ExifTags, Image

from monai_superunet.io.files import PICTURE_ENDINGS
from monai_superunet.io.pictures import upright
from monai_superunet.io.scan import LPS_TO_RAS, MILLIMETRES, Scan

# Each EXIF orientation undoes itself, except the two quarter turns.
_UNDONE_BY = {6: 8, 8: 6}


@dataclass(frozen=True)
class ViewerGrid:
    """A scan as such a viewer has it, where a picture is a volume of one slice.

    Attributes:
        affine: from the viewer's voxel indices to LPS coordinates.
        orientation: the EXIF orientation that the viewer leaves unapplied.
        needs_copy: whether ITK would misread the file, so that the viewer must get a copy.
    """

    scan: Scan
    size: tuple[int, ...]
    affine: np.ndarray
    orientation: int = 1
    needs_copy: bool = False

    @classmethod
    def of(cls, path: Path, scan: Scan) -> "ViewerGrid":
        # ITK neither sorts a DICOM file's frames as we do, nor evens out its slices.
        if not scan.frames and (header := _read_header(path)):
            size = (*header.GetSize(), 1)[:3]
            grid = cls(scan, size, _affine_of(header), _exif_orientation(path, scan))
            same = _long_sides(header.GetSize()) == _long_sides(grid.unturned_scan().size)
            # It applies some of a TIFF's orientations, and not others.
            if same and (grid.orientation == 1 or path.suffix.lower() not in (".tif", ".tiff")):
                return grid
        own, affine = list(scan.size), scan.plane.affine if scan.plane else scan.affine
        if len(own) == 2:
            own.insert(scan.plane.axis if scan.plane else 2, 1)
        if affine is None:
            affine = LPS_TO_RAS @ np.diag([*(scan.spacing or ()), 1, 1, 1, 1][:4])
        else:
            affine = np.diag([*[MILLIMETRES[scan.unit]] * 3, 1]) @ affine
        return cls(scan, tuple(own), LPS_TO_RAS @ affine, needs_copy=True)

    def unturned_scan(self) -> Scan:
        """A scan whose grid a label from the viewer shares."""
        if self.scan.spatial_dims == 3:
            return replace(self.scan, affine=LPS_TO_RAS @ self.affine, unit="mm", nifti_header=None)
        return replace(self.scan, values=self._unturned(self.scan.values))

    def turned(self, mask: np.ndarray) -> np.ndarray:
        """A mask on that grid, back on the scan's own."""
        return mask if self.orientation == 1 else upright(mask.T, self.orientation).T

    def write(self, path: Path, values: np.ndarray, *, compress: bool = True) -> None:
        """Write (channels, x, y[, z]) values of the scan, in the format that `path` names."""
        voxels = self._unturned(values).reshape(-1, *self.size).T
        vector = voxels.shape[-1] > 1
        image = SimpleITK.GetImageFromArray(voxels if vector else voxels[..., 0], isVector=vector)
        spacing = affines.voxel_sizes(self.affine)
        image.SetSpacing(spacing.tolist())
        image.SetDirection((self.affine[:3, :3] / spacing).ravel().tolist())
        image.SetOrigin(self.affine[:3, 3].tolist())
        SimpleITK.WriteImage(image, str(path), useCompression=compress)

    def _unturned(self, values: np.ndarray) -> np.ndarray:
        if self.orientation == 1:
            return values
        return upright(values.T, _UNDONE_BY.get(self.orientation, self.orientation)).T


def _read_header(path: Path) -> SimpleITK.ImageFileReader | None:
    header = SimpleITK.ImageFileReader()
    header.SetFileName(str(path))
    try:
        header.ReadImageInformation()
    except RuntimeError:
        return None
    return header if header.GetDimension() <= 3 else None


def _affine_of(header: SimpleITK.ImageFileReader) -> np.ndarray:
    affine, axes = np.eye(4), header.GetDimension()
    affine[:axes, :axes] = np.reshape(header.GetDirection(), (axes, axes)) * header.GetSpacing()
    affine[:axes, 3] = header.GetOrigin()
    return affine


def _exif_orientation(path: Path, scan: Scan) -> int:
    if scan.spatial_dims == 3 or not path.name.lower().endswith(PICTURE_ENDINGS):
        return 1
    try:
        with Image.open(path) as picture:
            return int(picture.getexif().get(ExifTags.Base.Orientation, 1))
    except (OSError, Image.DecompressionBombError):
        return 1


def _long_sides(size: tuple[int, ...]) -> list[int]:
    return [side for side in size if side > 1]
