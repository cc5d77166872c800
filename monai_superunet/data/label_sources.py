"""Where one case's label is kept, when that is not simply one file of its own."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class StructureFiles:
    """One mask file for each structure of a case.

    Attributes:
        files: pairs of a structure's name and its mask. A structure that the case lacks is left
            out, so there may be none.
        order: every structure of the dataset, in the order that the user gave them; empty if the
            user gave no order.
    """

    files: tuple[tuple[str, Path], ...]
    order: tuple[str, ...] = ()

    def __str__(self) -> str:
        shown = ", ".join(str(path) for _, path in self.files[:3])
        more = f" and {len(self.files) - 3} more" if len(self.files) > 3 else ""
        return shown + more or "a case with no mask files"


@dataclass(frozen=True)
class CocoImage:
    """The annotations of one image in a COCO file."""

    file: Path
    image_id: int | str

    def __str__(self) -> str:
        return f"{self.file} (image {self.image_id})"


# A path is a mask, a labelme file, an RTSTRUCT or a DICOM-SEG.
LabelSource = Path | StructureFiles | CocoImage


def has_no_file(label: LabelSource | None) -> bool:
    """Whether `label` is that of a case that lacks every structure."""
    return isinstance(label, StructureFiles) and not label.files
