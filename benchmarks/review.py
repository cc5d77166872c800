"""How often each shipped bundle flags its own cases and images of the wrong kind.

python -m benchmarks.review DATA [validation|test] [BUNDLE]...

DATA holds the folders that `FOLDERS` names, and IDRiD, ROSSA and Sarcoma.
"""

import sys
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import skimage
from PIL import Image, ImageDraw, ImageFont
from scipy.stats import spearmanr

from monai_superunet import Segmenter
from monai_superunet.analysis.review import Review
from monai_superunet.analysis.volume_ranges import VolumeFacts, VolumeRanges
from monai_superunet.bundle.files import Bundle
from monai_superunet.data.cases import Case
from monai_superunet.data.layouts import find_cases
from monai_superunet.io.reader import read_image
from monai_superunet.metrics.scores import dice

FOLDERS = {
    "chase_db1": "CHASE_DB1",
    "fundus_vessels": "CHASE_DB1",
    "kvasir_seg": "Kvasir-SEG",
    "isic2017": "ISIC2017",
    "hippocampus": "Task04_Hippocampus",
}
_OF_EACH_KIND = 40


def own_cases(data: Path, bundle: str, part: str) -> list[Case]:
    names = {case["name"] for case in Bundle.find(bundle).split[part]}
    return [case for case in find_cases(data / FOLDERS[bundle]) if case.name in names]


def idrid(data: Path, part: str) -> list[Path]:
    return sorted((data / "IDRiD" / ("test" if part == "test" else "train") / "images").iterdir())


def sarcoma(data: Path, name: str, test: bool) -> list[Path]:
    patients = sorted((data / "Sarcoma").glob("STS_*"))
    return [p / f"{name}.nii.gz" for p in patients if (int(p.name[4:]) % 4 == 0) == test]


def middle(path: Path) -> np.ndarray:
    values = read_image(path, 3).values[0]
    starts = np.maximum(np.subtract(values.shape, (36, 50, 36)) // 2, 0)
    return values[tuple(map(slice, starts, starts + np.array([36, 50, 36])))]


def pages(random: np.random.Generator) -> Iterator[np.ndarray]:
    for paper, ink in [("white", "black"), ("black", "white"), ("ivory", "navy")] * 2:
        page, size = Image.new("RGB", (640, 480), paper), int(random.integers(12, 48))
        for top in range(10, random.integers(100, 470), size + 6):
            line = "".join(random.choice(list("abcdefgh ijklmn opqrs tuvw"), 80))
            ImageDraw.Draw(page).text((10, top), line, ink, ImageFont.load_default(size))
        yield np.array(page)


def wrong_kinds(data: Path, bundle: str, part: str) -> dict[str, list[Any]]:
    random = np.random.default_rng(int(part == "test"))
    if bundle == "hippocampus":
        made = [np.zeros((36, 50, 36), np.float32), random.random((36, 50, 36), np.float32)]
        # Their size would give whole scans away, so only their middles are shown.
        scans = {name: sarcoma(data, name, part == "test") for name in ("ct", "pet")}
        middles = {name: list(map(middle, paths)) for name, paths in scans.items()}
        return middles | {"blank and noise": made}
    samples = sorted((Path(skimage.__file__).parent / "data").glob("*.[pj][np]g"))
    blank = [np.full((400, 400, 3), shade, np.uint8) for shade in (0, 128, 255, (170, 80, 30))]
    noise = [random.integers(0, top, (400, 400, 3), np.uint8) for top in (12, 256)]
    angiograms = data / "ROSSA" / ("test" if part == "test" else "val") / "image"
    kinds: dict[str, list[Any]] = {
        # Two of the samples are fundus photographs.
        "scikit-image": [s for s in samples if s.stem not in ("retina", "microaneurysms")],
        "text": list(pages(random)),
        "blank and noise": blank + noise,
        "ROSSA": sorted(angiograms.iterdir())[:10],
    }
    for other in ("chase_db1", "kvasir_seg", "isic2017"):
        if FOLDERS[other] != FOLDERS[bundle]:
            kinds[FOLDERS[other]] = [c.image for c in own_cases(data, other, part)[:_OF_EACH_KIND]]
    return kinds if FOLDERS[bundle] == "CHASE_DB1" else kinds | {"IDRiD": idrid(data, part)[:10]}


def report(data: Path, bundle: str, part: str) -> None:
    segment, errors, reviews = Segmenter(bundle), [], []
    for case in own_cases(data, bundle, part):
        result, scan = segment.analyse(case.image), read_image(case.image, segment.spatial_dims)
        label = segment.scheme.read(case.label or "", scan)
        errors.append(1 - dice(result.mask.T if label.ndim == 2 else result.mask, label))
        reviews.append(Review(result.uncertainty, result.review))
    flagged, scores = np.array([result.review for result in reviews]), 1 - np.array(errors)
    ranking = spearmanr([result.uncertainty for result in reviews], errors)[0]
    print(f"{bundle}: Spearman {ranking:.2f}; own cases {_share(flagged)}")
    if flagged.any():
        print(f"  Dice {scores[flagged].mean():.2f} flagged, {scores[~flagged].mean():.2f} not")
    flags = {
        kind: [bool(segment.review(image)) for image in images]
        for kind, images in wrong_kinds(data, bundle, part).items()
    }
    print("  wrong kinds", _share([flag for kind in flags.values() for flag in kind]))
    print("   ", "; ".join(f"{kind} {_share(found)}" for kind, found in flags.items()))
    if FOLDERS[bundle] == "CHASE_DB1":
        print("  IDRiD", _share([bool(segment.review(image)) for image in idrid(data, part)]))


def report_ct(data: Path, part: str) -> None:
    """The checks of size and values alone, which need no network."""
    known, unseen = sarcoma(data, "ct", test=False), sarcoma(data, "ct", test=True)
    if part != "test":
        known, unseen = known[::2], known[1::2]
    ranges = VolumeRanges.fit([VolumeFacts.of(read_image(path, 3)) for path in known], [True])
    scans = [read_image(path, 3) for path in unseen]
    for shift in (0, 1024, -1024):
        facts = [VolumeFacts.of(replace(s, values=s.values + np.float32(shift))) for s in scans]
        print(f"CT {shift:+} HU:", _share([any(ranges.departures(one)) for one in facts]))


def _share(flags: Any) -> str:
    return f"{sum(flags)}/{len(flags)} ({np.mean(flags):.1%})"


if __name__ == "__main__":
    folder, chosen = Path(sys.argv[1]), (sys.argv[2:] or ["test"])[0]
    for name in sys.argv[3:] or FOLDERS:
        report(folder, name, chosen)
    report_ct(folder, chosen)
