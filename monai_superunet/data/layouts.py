"""Finds a dataset's cases: in its official layout, in a list, or by pairing its files."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from monai_superunet.data.case_lists import is_case_list, read_csv_cases, read_decathlon
from monai_superunet.data.cases import Case, Part
from monai_superunet.data.naming import named_part
from monai_superunet.data.pairing import pair_folder
from monai_superunet.errors import InputError, listing, unknown
from monai_superunet.io.files import existing_folder, find_scans, stem
from monai_superunet.utils.storage import read_json

Files = list[Path]


def find_cases(
    source: str | Path | int,
    layout: str | None = None,
    *,
    images: str | None = None,
    labels: str | Sequence[str] | None = None,
    subject: str | None = None,
) -> list[Case]:
    """The cases in a folder or CSV file. Data that is not in `layout` is paired like any folder."""
    if layout is not None and layout not in LAYOUTS:
        raise unknown("layout", layout, LAYOUTS)
    path = Path(str(source)).expanduser()
    if path.is_file():
        return read_decathlon(path) if path.suffix == ".json" else read_csv_cases(path)
    folder = existing_folder(source)
    if images or labels:
        return pair_folder(folder, images, labels if isinstance(labels, str | None) else labels[0])
    if layout and (cases := list(LAYOUTS[layout](find_scans(folder)))):
        unlabelled = [case for case in cases if case.label is None and case.part != "test"]
        if unlabelled:
            problems = (f"{case.image}: no label found." for case in unlabelled)
            raise listing(f"The data in '{folder}' is incomplete:", problems)
        return cases
    if (folder / "dataset.json").is_file() and "training" in read_json(folder / "dataset.json"):
        return read_decathlon(folder / "dataset.json")
    lists = [file for file in sorted(folder.glob("[!.]*.[cC][sS][vV]")) if is_case_list(file)]
    if len(lists) > 1:
        raise InputError(
            f"Both {lists[0]} and {lists[1]} list cases. Give one of them as the data."
        )
    return read_csv_cases(lists[0]) if lists else pair_folder(folder)


def _matching(files: Files, pattern: str, folder: str = ".*") -> dict[str, Path]:
    """The files whose stem and folder match, by the pattern's first group."""
    found: dict[str, Path] = {}
    for file in files:
        hit = re.fullmatch(pattern, stem(file), re.IGNORECASE)
        if not hit or not re.fullmatch(folder, file.parent.name, re.IGNORECASE):
            continue
        if found.setdefault(hit[1], file) != file:
            raise InputError(f"{found[hit[1]]} and {file} are the same case. Keep one of them.")
    return found


def _drive(files: Files) -> Iterator[Case]:
    labels = _matching(files, r"(\d\d)_manual1")
    for number, image in _matching(files, r"(\d\d)_(?:training|test)").items():
        yield Case(stem(image), image, labels.get(number), number, named_part(stem(image)))


def _chase_db1(files: Files) -> Iterator[Case]:
    labels = _matching(files, r"Image_(\d\d[LR])_1stHO")
    for eye, image in _matching(files, r"Image_(\d\d[LR])").items():
        part: Part = "test" if int(eye[:2]) > 10 else "train"
        yield Case(stem(image), image, labels.get(eye), f"child_{eye[:2]}", part)


def _hrf(files: Files) -> Iterator[Case]:
    labels = _matching(files, r"(\d\d_(?:h|g|dr))", "manual1")
    for name, image in _matching(files, r"(\d\d_(?:h|g|dr))", "images").items():
        yield Case(name, image, labels.get(name), name, "train" if int(name[:2]) <= 5 else "test")


def _fundus(files: Files) -> Iterator[Case]:
    yield from _chase_db1(files)
    yield from _hrf(files)


def _kvasir_seg(files: Files) -> Iterator[Case]:
    labels = _matching(files, r"(c[a-z0-9]{24})", "masks")
    images = _matching(files, r"(c[a-z0-9]{24})", "images")
    for index, name in enumerate(sorted(images)):
        yield Case(name, images[name], labels.get(name), name, "train" if index % 5 else "test")


def _isic2017(files: Files) -> Iterator[Case]:
    labels = _matching(files, r"(ISIC_\d+)_segmentation", "ISIC-2017_.*")
    for name, image in _matching(files, r"(ISIC_\d+)", "ISIC-2017_.*_Data").items():
        yield Case(name, image, labels.get(name), name, named_part(image.parent.name))


def _rose(files: Files) -> Iterator[Case]:
    """ROSE-1's superficial layer, or the one layer that the folder holds."""
    files = [file for file in files if file.parent.parent.name in ("train", "test")]
    files = [file for file in files if file.absolute().parents[2].name == "SVC"] or files
    for part in ("train", "test"):
        own = [file for file in files if file.parent.parent.name == part]
        labels = _matching(own, "(.+)", "gt")
        for number, image in _matching(own, "(.+)", "img").items():
            name = f"{part}_{number}"
            yield Case(name, image, labels.get(number), name, named_part(part))


def _hippocampus(files: Files) -> Iterator[Case]:
    labels = _matching(files, r"hippocampus_(\d+)", "labelsTr")
    for number, image in _matching(files, r"hippocampus_(\d+)", "imagesTr").items():
        # Numbers 2k - 1 and 2k appear to be the two sides of one person.
        subject = (int(number) + 1) // 2
        case = Case(stem(image), image, labels.get(number), f"subject_{subject}", "train")
        yield case if subject % 5 else replace(case, part="test")


LAYOUTS: dict[str, Callable[[Files], Iterator[Case]]] = {
    "drive": _drive,
    "chase_db1": _chase_db1,
    "fundus": _fundus,
    "kvasir_seg": _kvasir_seg,
    "isic2017": _isic2017,
    "rose": _rose,
    "hippocampus": _hippocampus,
}
