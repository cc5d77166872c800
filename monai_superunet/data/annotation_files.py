"""Finds the labels that name their images themselves: labelme, COCO, RTSTRUCT and DICOM-SEG."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path, PureWindowsPath

from monai_superunet.data import naming
from monai_superunet.data.cases import Part
from monai_superunet.data.label_sources import CocoImage, LabelSource
from monai_superunet.data.pairing import claim
from monai_superunet.errors import InputError
from monai_superunet.io.dicom.headers import is_structures, patient_id, referenced_scans
from monai_superunet.io.dicom.series import is_series
from monai_superunet.io.dicom.tags import is_dicom
from monai_superunet.io.files import find_structures, stem
from monai_superunet.utils.storage import read_json

# Under the name that a mask of the same image would have, so that they pair as masks do.
Annotations = dict[Path, LabelSource]


def find_annotation_files(folder: Path) -> list[Path]:
    """The RTSTRUCT and DICOM-SEG files under `folder`, or else its labelme and COCO files."""
    return find_structures(folder) or [
        file
        for file in sorted(folder.rglob("*.[jJ][sS][oO][nN]"))
        if not any(name.startswith(".") for name in file.relative_to(folder).parts)
        and _has_polygons(file)
    ]


def is_annotation_file(path: Path) -> bool:
    return path.suffix.lower() == ".json" or is_structures(path)


def claim_annotations(
    images: Sequence[Path], files: Sequence[Path]
) -> tuple[dict[Path, list[LabelSource]], list[LabelSource], list[str]]:
    """Each image's annotations, those of no image, and the problems met."""
    owned: dict[Path, list[LabelSource]] = defaultdict(list)
    named: Annotations = {}
    problems = []
    unreferenced: list[LabelSource] = []
    stems = {stem(image).casefold() for image in images}
    of_patient = defaultdict(list)
    for image in images if any(map(is_structures, files)) else []:
        of_patient[patient_id(image)].append(image)
    for file in files:
        if file.suffix.lower() == ".json":
            named |= _json_annotations(file, stems)
        elif len(scans := _referenced(file, of_patient[patient_id(file)], images)) == 1:
            owned[scans[0]].append(file)
        elif scans:
            problems.append(f"{file}: could be the label of {scans[0]} or {scans[1]}.")
        elif any(is_series(image) or is_dicom(image) for image in images):
            unreferenced.append(file)
        else:
            named[file] = file  # nothing refers to a prediction, so it pairs by name
    claims = claim(images, list(named), spare_labels=True)
    spare = unreferenced + [named[name] for name in claims.spare]
    for image, names in claims.of.items():
        for name in names:
            # COCO gives the image's name in full, so a_2 is never the label of a.
            other = isinstance(named[name], CocoImage) and stem(name) not in stem(image)
            (spare if other else owned[image]).append(named[name])
    return dict(owned), spare, problems + claims.problems


def _referenced(file: Path, likely: Sequence[Path], images: Sequence[Path]) -> list[Path]:
    # Asking among the patient's own scans first keeps a large cohort from taking quadratic time.
    return referenced_scans(file, likely) or referenced_scans(file, images)


def _has_polygons(file: Path) -> bool:
    # Looked for in the bytes, so that a damaged file is reported and other JSON is not parsed.
    content = file.read_bytes()
    return any(
        all(key in content for key in keys)
        for keys in ((b'"shapes"', b'"imagePath"'), (b'"annotations"', b'"file_name"'))
    )


def _json_annotations(file: Path, stems: set[str]) -> Annotations:
    content = read_json(file)
    try:
        if "shapes" in content:
            # labelme saves a.json for a.jpg; imagePath is stale where both have been renamed.
            meant = Path(PureWindowsPath(content.get("imagePath") or file.name).name)
            keeps_name = file.stem.casefold() in stems or stem(meant).casefold() not in stems
            return {file.with_name(f"{file.stem if keeps_name else stem(meant)}.png"): file}
        # The file's own name may give the part, as instances_val.json does.
        folder = file.parent / f"annotations {file.stem}"
        return {
            folder / PureWindowsPath(image["file_name"]).as_posix().lstrip("/"): CocoImage(
                file, image["id"]
            )
            for image in content["images"]
        }
    except (AttributeError, KeyError, TypeError):
        raise InputError(f"{file} is neither a labelme file nor a COCO file.") from None


def coco_part(label: LabelSource | None) -> Part | None:
    """The part that a COCO file's name gives to its images."""
    return naming.named_part(label.file.stem) if isinstance(label, CocoImage) else None
