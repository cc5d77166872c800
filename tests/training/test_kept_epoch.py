import pytest

from monai_superunet.training.state import best_epoch


@pytest.mark.parametrize(
    ("scores", "error", "kept"),
    [
        ([0.5, 0.71, 0.62, 0.66], 0.08, 4),  # four volumes cannot tell these apart
        ([0.5, 0.71, 0.68, 0.40], 0.08, 3),  # but they do show a collapse
        ([0.5, 0.71, 0.62, 0.66], 0.01, 2),
        ([0.5, 0.71, 0.71, 0.70], None, 2),  # at a constant rate, and in older runs
    ],
)
def test_a_later_epoch_is_kept_unless_it_is_clearly_worse(scores, error, kept):
    history = [{"dice": dice} | ({"error": error} if error else {}) for dice in scores]
    assert best_epoch(history) == kept
