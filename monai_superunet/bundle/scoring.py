"""Scoring a model on labelled cases: a run's test split, or the data given to `evaluate.json`."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path

from monai.data import Dataset

from monai_superunet.bundle.datasets import CheckedData, DataOptions, check_data
from monai_superunet.bundle.files import Bundle
from monai_superunet.bundle.locate import METADATA
from monai_superunet.data.cases import Case
from monai_superunet.errors import InputError
from monai_superunet.io.files import JOURNAL_NAME
from monai_superunet.prediction import CaseEvaluator, MaskFolder, ScoreCases
from monai_superunet.prediction.pipeline import Model
from monai_superunet.utils.console import say
from monai_superunet.utils.processes import decided_once
from monai_superunet.utils.storage import is_free, timestamped


def scorer(
    model: Model,
    cases: Sequence[Case],
    folder: Path,
    seen: Collection[str],
    validation: bool = False,
) -> CaseEvaluator:
    """Writes the masks to `folder/test`, and the scores to `folder/scores.csv`.

    With `validation`, the cases are those that chose the weights.
    """
    handlers = [
        MaskFolder(folder / "test", model.spatial_dims, model.scheme, trained_on=seen),
        ScoreCases(folder, model.scheme, seen, validation=validation),
    ]
    dataset = Dataset([case.as_item() for case in cases], model.read)
    return CaseEvaluator(model, dataset, handlers, task="Scoring")


def held_out_data(
    bundle: Bundle, data: Path | None, layout: str | None, options: DataOptions
) -> CheckedData:
    """The data's own test part, or else the cases that `bundle` held out, or else all."""
    bundle.weights_file()
    if data is None and not (bundle.root / "sample").is_dir():
        raise InputError("Give the images and labels to score with --dataset_dir.")
    data = data or bundle.root / "sample"
    cases = options.find(data, layout, bundle.channels)
    marked = [case for case in cases if case.part == "test"]
    checked = check_data(marked or cases, data, options, bundle, same_classes=True)
    held_out = {case["fingerprint"] for case in bundle.split.get("test", [])}
    if marked or not any(case.fingerprint in held_out for case in checked.cases):
        return checked
    seen = bundle.seen_fingerprints
    unseen = [case for case in checked.cases if case.fingerprint not in seen]
    say(f"Scoring the {len(unseen)} of {len(cases)} cases that the bundle was not trained on.")
    return replace(checked, cases=unseen)


def scores_folder(output: Path | None, bundle: Bundle) -> Path:
    if output is None:
        return decided_once(lambda: timestamped(Path("runs"), f"{bundle.root.name}-scores"))
    earlier = (output / "test" / JOURNAL_NAME).exists() and not (output / METADATA).exists()
    if not decided_once(lambda: earlier or is_free(output)):
        raise InputError(f"{output} is not empty. Choose a new output_dir for the scores.")
    return output
