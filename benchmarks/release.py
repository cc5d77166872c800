"""Today's code against an earlier release, in turn. Both use the libraries that are installed."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from functools import partial
from itertools import count, cycle
from pathlib import Path
from statistics import median

from benchmarks.timing import Row, in_turn, python, ratio_row
from monai_superunet.utils.storage import read_json

_TODAY = Path(__file__).parents[1]
_SERVE = """
import sys
from monai_superunet import Segmenter
segment = Segmenter(sys.argv[1])
for line in sys.stdin:
    print(segment(line.strip()).shape, flush=True)
"""


def against_release(data: Path, release: Path) -> Iterator[Row]:
    """`data` is CHASE_DB1, and `release` a checkout of the earlier code."""
    photographs = sorted(data.resolve().glob("Image_???.jpg"))
    trees = (_TODAY, release.resolve())
    with ExitStack() as held:
        scratch, numbers = Path(held.enter_context(tempfile.TemporaryDirectory())), count()

        def superunet(tree: Path, *arguments: object) -> Path:
            output = scratch / str(next(numbers))
            python("-m", "monai_superunet", *arguments, "-o", output, cwd=tree)
            return output

        warm = [_segmenter(tree, photographs, held) for tree in trees]
        yield ratio_row("File to mask, against the release", in_turn(28, *warm), 1)

        tasks = [partial(superunet, tree, "predict", photographs[0]) for tree in trees]
        ours, theirs, bare = in_turn(3, *tasks, partial(python, "-c", "import monai"))
        yield ratio_row("predict on one photograph, against the release", (ours, theirs), 1)
        times = f"{ours:.3g} s", f"{bare:.3g} s"
        what = "The same, as a multiple of importing MONAI"
        yield Row(what, *times, f"{ours / bare:.2f}", "at most 1.25", ours <= 1.25 * bare)

        tasks = [partial(superunet, tree, "predict", *photographs) for tree in trees]
        what = f"predict on {len(photographs)} photographs, against the release"
        yield ratio_row(what, in_turn(2, *tasks), 0.75)

        brief = ("--bundle", "chase_db1", "--epochs", 3, "--set", "steps_per_epoch=60")
        epochs: list[list[float]] = [[], []]
        for tree, taken in [*zip(trees, epochs, strict=True)] * 2:
            run = superunet(tree, "train", data.resolve(), *brief)
            first, *_, last = read_json(run / "docs" / "training.json")["history"]
            taken.append((last["seconds"] - first["seconds"]) / (last["step"] - first["step"]))
        yield ratio_row("A training step, against the release", list(map(median, epochs)), 1)


def _segmenter(tree: Path, images: list[Path], held: ExitStack) -> Callable[[], None]:
    """Segments the next of `images`, in a process of `tree`'s code that stays warm."""
    command, waiting = [sys.executable, "-c", _SERVE, "fundus_vessels"], cycle(images)
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
    process = held.enter_context(subprocess.Popen(command, cwd=tree, **pipes))  # type: ignore[call-overload]

    def segment() -> None:
        process.stdin.write(os.fsencode(next(waiting)) + b"\n")
        if not process.stdout.readline():
            raise RuntimeError(f"Segmenter failed in {tree}.")

    return segment
