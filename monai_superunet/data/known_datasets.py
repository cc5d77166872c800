"""Recognises public datasets as they are downloaded, with their subjects and their usual parts."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from monai_superunet.data.cases import Case, Part
from monai_superunet.data.naming import named_part
from monai_superunet.errors import InputError
from monai_superunet.io.channels import Channel, ChannelFiles
from monai_superunet.io.files import stem

Files = Sequence[Path]


@dataclass
class Known:
    """The cases of known datasets among some files, and the files that are no part of them."""

    cases: list[Case] = field(default_factory=list)
    others: list[Path] = field(default_factory=list)


def recognise(files: Files, expected: str | None = None) -> Known:
    """Sort out `files`. `expected` is the layout that a bundle names, and needs no sign."""
    known = Known(others=list(files))
    for name, layout in LAYOUTS.items():
        asked = expected == name or (expected == "fundus" and name in ("chase_db1", "hrf"))
        try:
            cases = list(layout(known.others))
        except InputError:
            if asked:
                raise
            continue  # the same name twice is another dataset, or several copies to choose from
        labelled = [case for case in cases if case.label]
        if not labelled or not (asked or _has_sign(name, cases[0].image)):
            continue
        if not asked and all(case.part == "test" for case in cases):
            cases = [replace(case, part=None) for case in cases]  # a sample, to be split anew
        known.cases += [replace(case, layout=name) for case in cases]
        used = {file for case in cases for file in (*case.image_files, case.label)}
        known.others = [
            file
            for file in known.others
            if file not in used
            and not re.search(_EXTRAS.get(name, "$^"), f"/{file.as_posix()}", re.I)
        ]
    return known


def _has_sign(layout: str, image: Path) -> bool:
    return re.search(_SIGNS.get(layout, ""), str(image.absolute())) is not None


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
    labels = _matching(files, r"Image_((?:0\d|1[0-4])[LR])_1stHO")
    for eye, image in _matching(files, r"Image_((?:0\d|1[0-4])[LR])").items():
        part: Part = "test" if int(eye[:2]) > 10 else "train"
        yield Case(stem(image), image, labels.get(eye), f"child_{eye[:2]}", part)


def _hrf(files: Files) -> Iterator[Case]:
    labels = _matching(files, r"(\d\d_(?:h|g|dr))", "manual1")
    for name, image in _matching(files, r"(\d\d_(?:h|g|dr))", "images").items():
        yield Case(name, image, labels.get(name), name, "train" if int(name[:2]) <= 5 else "test")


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
    for number, image in _matching(files, r"hippocampus_(\d+)(?:_0000)?", "imagesTr").items():
        # Numbers 2k - 1 and 2k appear to be the two sides of one person.
        subject = (int(number) + 1) // 2
        case = Case(stem(image), image, labels.get(number), f"subject_{subject}", "train")
        yield case if subject % 5 else replace(case, part="test")


def _sarcoma(files: Files) -> Iterator[Case]:
    """A folder for each patient, with its files named plainly or as IBSI names them."""
    patients: dict[Path, list[Path]] = defaultdict(list)
    for file in files:
        if re.fullmatch(r"STS_\d{3}", file.parent.name):
            patients[file.parent].append(file)
    if len({folder.name for folder in patients}) < len(patients):
        raise InputError("The same patient has two folders. Keep one of them.")
    channels = (Channel("ct", "ct"), Channel("pet", "pet"))
    for folder, own in patients.items():
        ct, pet, label = (
            next(iter(_matching(own, pattern).values()), None)
            for pattern in ("(ct)(?:_image)?", "(pet)(?:_image)?", "(tumour|ct_mask)")
        )
        if ct and pet:
            part: Part = "train" if int(folder.name[4:]) % 4 else "test"
            both = ChannelFiles(folder, channels, (ct, pet), 0)
            yield Case(folder.name, ct, label, folder.name, part, channels=both)


LAYOUTS: dict[str, Callable[[Files], Iterator[Case]]] = {
    "drive": _drive,
    "chase_db1": _chase_db1,
    "hrf": _hrf,
    # CHASE_DB1 and HRF together, each of which is found under its own name.
    "fundus": lambda files: iter(()),
    "kvasir_seg": _kvasir_seg,
    "isic2017": _isic2017,
    "rose": _rose,
    "hippocampus": _hippocampus,
    "sarcoma": _sarcoma,
}
# A dataset's files that are not cases, such as a second observer's labels.
_EXTRAS = {
    "drive": r"/\d\d_(manual2|(training|test)_mask)\.\w+$",
    "chase_db1": r"_2ndHO\.\w+$",
    "hrf": r"/mask/[^/]+_mask\.\w+$",
    "isic2017": r"/ISIC_\d+_superpixels\.\w+$",
    "rose": r"/(thick_gt|thin_gt|DVC|SVC_DVC|ROSE-2)/",
    "hippocampus": r"/imagesTs/hippocampus_[^/]+$",
    "sarcoma": r"/STS_\d{3}/(MR_T1_(image|mask)|PET_mask)\.[^/]+$",
}
# Where the files' names could be anybody's, the path must name the dataset.
_SIGNS = {"rose": r"ROSE-?1|\b[SD]VC\b"}
