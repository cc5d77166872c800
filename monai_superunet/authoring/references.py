"""Makes the review flag's reference for a bundle that is already trained.

python -m monai_superunet.authoring.references BUNDLE DATA
"""

import sys
from pathlib import Path

import torch

from monai_superunet.analysis.reference import Reference
from monai_superunet.bundle import files
from monai_superunet.bundle.datasets import DataOptions, check_data
from monai_superunet.bundle.files import Bundle
from monai_superunet.bundle.prediction import load_model
from monai_superunet.data.cases import Split
from monai_superunet.errors import InputError
from monai_superunet.prediction.calibration import make_reference


def write_reference(bundle: Bundle, data: Path) -> Reference:
    """From the cases in `data` that `bundle` was trained and validated on."""
    bundle.weights_file()
    options, names = DataOptions(unlabelled=True), {case["name"] for case in bundle.seen_cases}
    found = options.find(data, bundle.config("train")["layout"], bundle.channels)
    named = [case for case in found if case.name in names]
    cases = check_data(named, data, options, bundle, same_classes=True).cases if named else []
    by_pixels = {case.fingerprint: case for case in cases}
    train, validation, taught = (
        [
            by_pixels[key]
            for case in bundle.split.get(part, [])
            if (key := case["fingerprint"]) in by_pixels
        ]
        for part in ("train", "validation", "model_labelled")
    )
    if not train:
        raise InputError(f"{data} has none of the cases that {bundle.root} was trained on.")
    model = load_model(bundle, torch.device("cpu"))
    reference = make_reference(model, Split(train, validation, model_labelled=taught))
    reference.save(bundle.root / files.REFERENCE)
    return reference


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    try:
        made = write_reference(Bundle.find(sys.argv[1]), Path(sys.argv[2]))
    except InputError as error:
        sys.exit(str(error))
    print(f"Wrote {files.REFERENCE} from {made.cases} cases.")
