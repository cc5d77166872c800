"""The evaluator that scores the validation cases after each epoch."""

from collections.abc import Sequence

from monai_superunet.data.cases import Case
from monai_superunet.prediction import CaseEvaluator, ValidationDice
from monai_superunet.prediction.pipeline import Item, Model
from monai_superunet.training.samples import PreparedCases

_ROOM = 2 * 2**30


def validator(model: Model, cases: Sequence[Case]) -> CaseEvaluator:
    def prepare(case: Item) -> Item:
        item = model.read(case)
        if case["name"] != cases[0].name:  # only the first is drawn in TensorBoard
            del item["scan"]
        return item

    prepared = PreparedCases([case.as_item() for case in cases], prepare, _ROOM)
    return CaseEvaluator(model, prepared, [ValidationDice(model.scheme)])
