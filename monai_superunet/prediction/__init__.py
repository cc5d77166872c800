"""Running a network over cases, and saving or scoring what comes out."""

from monai_superunet.prediction.engine import CaseEvaluator
from monai_superunet.prediction.folder import MaskFolder
from monai_superunet.prediction.scoring import ScoreCases, ValidationDice

__all__ = ["CaseEvaluator", "MaskFolder", "ScoreCases", "ValidationDice"]
