"""What the measurements, the review flag and the page's pictures add to `predict`'s CPU time.

OMP_NUM_THREADS=1 python -m benchmarks.findings PHOTOGRAPH...
"""

import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable
from contextlib import ExitStack, suppress
from pkgutil import resolve_name
from typing import Any
from unittest.mock import patch

from monai_superunet.cli.app import main as superunet

PARTS = {
    "measurements": "monai_superunet.prediction.writing.measure_mask",
    "review flag": "monai_superunet.analysis.review.Reviewer.__call__",
    "overlay and the page's pictures": "monai_superunet.reports.views.ViewFolder.write",
}


def predict(photographs: list[str]) -> float:
    began = time.process_time()
    with tempfile.TemporaryDirectory() as folder, suppress(SystemExit):
        sys.argv = ["superunet", "predict", *photographs, "-o", folder]
        superunet()
    return time.process_time() - began


def main(photographs: list[str]) -> None:
    seconds: dict[str, float] = defaultdict(float)

    def timed(name: str, function: Callable) -> Callable:
        def call(*arguments: Any, **options: Any) -> Any:
            began = time.thread_time()
            result = function(*arguments, **options)
            seconds[name] += time.thread_time() - began
            return result

        return call

    predict(photographs[:1])  # pays for the imports
    with ExitStack() as patches:
        for name, target in PARTS.items():
            patches.enter_context(patch(target, timed(name, resolve_name(target))))
        total = predict(photographs)
    rest = total - sum(seconds.values())
    for name, taken in (dict(seconds) | {"all else": rest}).items():
        print(f"{name}: {1000 * taken / len(photographs):.0f} ms a photograph, {taken / rest:.0%}")


if __name__ == "__main__":
    main(sys.argv[1:])
