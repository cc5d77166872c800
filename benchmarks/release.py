"""Today's code against release 0.1, in turn. Both use the libraries that are installed."""

import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from itertools import count, cycle
from pathlib import Path
from statistics import mean, median

from benchmarks.phantoms import write_noisy_ct
from benchmarks.timing import Row, in_turn, python, ratio_row
from monai_superunet.utils.tables import read_scores

_TODAY, _RELEASE = Path(__file__).parents[1], "c859ac7"
_MOST_DICE_LOST = 0.002
# It segments each image that it is sent, and given a label, scores the last mask.
_SERVE = """
import sys, nibabel, numpy as np
from PIL import Image
from monai_superunet import Segmenter
segment = Segmenter(sys.argv[1])
for line in sys.stdin:
    task, path = line.strip().split(" ", 1)
    if task == "segment":
        mask, result = segment(path), 0
    else:
        label = np.asarray(Image.open(path) if ".png" in path else nibabel.load(path).dataobj)
        pairs = [(mask == n, label == n) for n in range(1, len(segment.class_names))]
        result = np.mean([2 * (a & b).sum() / (a.sum() + b.sum()) for a, b in pairs])
    print(result, flush=True)
"""
Ask = Callable[[str, Path], float]


def photograph(data: Path) -> Iterator[Row]:
    tested = sorted(data.resolve().glob("Image_1[1-4]?.jpg"))
    pairs = [(image, image.with_name(f"{image.stem}_1stHO.png")) for image in tested]
    with _trees() as (trees, _):
        yield from _file_to_mask("A photograph", trees, "fundus_vessels", pairs, rounds=24)


def ct(_: Path) -> Iterator[Row]:
    """Both predict with one bundle, which the release trains on coarser volumes."""
    with _trees() as (trees, scratch):
        for seed, part in enumerate(("train", "train", "train", "val")):
            write_noisy_ct(scratch / "data" / part, seed, step=3)
        write_noisy_ct(scratch, 9)
        brief = ("--epochs", 1, "--set", "steps_per_epoch=150")
        _superunet(trees[1], "train", scratch / "data", "-o", scratch / "run", *brief)
        pair = scratch / "images" / "case9.nii.gz", scratch / "labels" / "case9.nii.gz"
        yield from _file_to_mask("A 512×512×400 CT", trees, scratch / "run", [pair], rounds=2)


def command(data: Path) -> Iterator[Row]:
    with _trees() as (trees, scratch):
        outputs = (scratch / str(number) for number in count())

        def predict() -> None:
            _superunet(trees[0], "predict", data.resolve() / "Image_01L.jpg", "-o", next(outputs))

        ours, bare = in_turn(4, predict, partial(python, "-c", "import monai"))
    times = f"{ours:.3g} s", f"{bare:.3g} s"
    what = "predict on one photograph, as a multiple of importing MONAI"
    yield Row(what, *times, f"{ours / bare:.2f}", "at most 1.25", ours <= 1.25 * bare)


def one_minute(data: Path) -> Iterator[Row]:
    """Test Dice after one minute of today's training, and after two of the release's."""
    scores: list[list[float]] = [[], []]
    with _trees() as (trees, scratch):
        for seed in range(3):
            for tree, minutes, own in zip(trees, (1, 2), scores, strict=True):
                run, options = scratch / f"{minutes}-{seed}", ("--minutes", minutes, "--seed", seed)
                # The release needs its bundle to pair this dataset.
                known = ("--bundle", "chase_db1") * (tree != _TODAY)
                _superunet(tree, "train", data.resolve(), "-o", run, *options, *known)
                own.append(read_scores(run / "scores.csv")["dice"].mean())
    today, release = (", ".join(f"{score:.4f}" for score in own) for own in scores)
    gain = median(scores[0]) - median(scores[1])
    what = "Dice after 1 minute, against the release's 2"
    yield Row(what, today, release, f"{gain:+.4f}", "no lower", gain >= 0)


def _file_to_mask(
    what: str, trees: Sequence[Path], bundle: object, pairs: list[tuple[Path, Path]], rounds: int
) -> Iterator[Row]:
    def segmenting(ask: Ask) -> Callable[[], float]:
        waiting = cycle(image for image, _ in pairs)
        return lambda: ask("segment", next(waiting))

    with ExitStack() as held:
        servers = [held.enter_context(_segmenter(tree, bundle)) for tree in trees]
        seconds = in_turn(rounds, *map(segmenting, servers))
        ours, theirs = (
            mean(ask("segment", image) + ask("score", label) for image, label in pairs)
            for ask in servers
        )
    yield ratio_row(f"{what}, file to mask, against the release", seconds, 2)
    scores, met = (f"{ours:.4f}", f"{theirs:.4f}"), ours >= theirs - _MOST_DICE_LOST
    yield Row("Its Dice", *scores, f"{ours - theirs:+.4f}", f"-{_MOST_DICE_LOST} or more", met)


@contextmanager
def _trees() -> Iterator[tuple[tuple[Path, Path], Path]]:
    """Today's code and the release's, which comes from Git, and a scratch folder."""
    with tempfile.TemporaryDirectory() as name:
        scratch, archive = Path(name), Path(name, "release.zip")
        subprocess.run(["git", "archive", "-o", archive, _RELEASE], cwd=_TODAY, check=True)
        shutil.unpack_archive(archive, scratch / "release")
        yield (_TODAY, scratch / "release"), scratch


def _superunet(tree: Path, *arguments: object) -> None:
    python("-m", "monai_superunet", *arguments, cwd=tree)


@contextmanager
def _segmenter(tree: Path, bundle: object) -> Iterator[Ask]:
    """A process of `tree`'s code that stays warm."""
    program, pipe = [sys.executable, "-c", _SERVE, str(bundle)], subprocess.PIPE
    with subprocess.Popen(program, cwd=tree, stdin=pipe, stdout=pipe, text=True) as process:

        def ask(task: str, path: Path) -> float:
            print(task, path, file=process.stdin, flush=True)
            return float(process.stdout.readline())  # type: ignore[union-attr]

        yield ask
