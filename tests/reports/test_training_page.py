from pathlib import Path

import pytest

from monai_superunet.data.scheme import LabelScheme
from monai_superunet.reports.training import write_training_report


@pytest.mark.parametrize(
    ("dice", "verdict"),
    [
        ([0.8], "too short.</strong> It had 1 epoch"),
        ([0, 0, 0, 0], "never rose above 0"),
        ([0.5, 0.6, 0.7, 0.8], "still added 0.200"),
        ([0.7, 0.8, 0.805, 0.8], "levelled off"),
    ],
)
def test_the_page_says_whether_the_run_was_too_short(dice, verdict):
    history = [
        {"step": 10 * n, "seconds": n, "loss": 1 - score, "dice": score}
        for n, score in enumerate(dice, 1)
    ]
    scheme = LabelScheme.from_values(["background", "vessel"], [0, 1])
    page = write_training_report(Path("run"), {"history": history, "best_epoch": 1}, None, scheme)
    assert verdict in page.read_text()
    assert page.read_text().count("<circle") == 2 * len(dice)
