"""What a study compares and on which folds, saved so that it can go on and grow."""

import json
import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from monai_superunet.bundle.workflows import TrainOptions
from monai_superunet.data.cases import PARTS, Case, Split, split_cases, subjects
from monai_superunet.errors import InputError, unknown
from monai_superunet.networks import NETWORKS
from monai_superunet.utils.storage import is_free, read_json, write_json

FORMAT_VERSION = 1
DESIGN = "study.json"
Variation = tuple[str, list[Any]]
_PRETRAINABLE = ("super_unet_resnet18", "linknet")


@dataclass(frozen=True)
class Arm:
    """A network with one value of the varied setting."""

    network: str
    variant: str
    options: TrainOptions

    @property
    def title(self) -> str:
        return f"{self.network} ({self.variant})" if self.variant else self.network

    def folder(self, study: Path, fold: int) -> Path:
        name = re.sub(r"[^\w.=-]+", "_", f"{self.network} {self.variant}".strip())
        return study / "runs" / name / f"fold-{fold}"


def network_names(given: Sequence[str]) -> list[str]:
    if list(given) == ["all"]:
        return list(NETWORKS)
    for name in given or [""]:
        if name not in NETWORKS:
            raise unknown("network", name, NETWORKS)
    return list(dict.fromkeys(given))


def make_arms(networks: Sequence[str], vary: Variation | None, options: TrainOptions) -> list[Arm]:
    key, values = vary or ("", [None])
    arms = []
    for network in networks:
        for value in values:
            # Early stopping would give the networks different numbers of steps.
            overrides = {"patience": None} | options.overrides
            own = replace(options, network=network, resume=True)
            if key in ("recipe", "width"):
                own = replace(own, **{key: value})
            elif key:
                overrides[key] = value
            if network not in _PRETRAINABLE:
                overrides.pop("pretrained", None)
            shown = value if isinstance(value, str) else json.dumps(value)
            arms.append(Arm(network, key and f"{key}={shown}", replace(own, overrides=overrides)))
    if len({arm.folder(Path(), 1) for arm in arms}) < len(arms):
        raise InputError(f"--vary needs distinct values, got {values}.")
    return arms


def make_folds(cases: Sequence[Case], count: int, validation_share: float) -> list[Split]:
    """Each subject is tested in one fold. With one fold, the dataset's own split is used."""
    cases = [case for case in cases if case.label]
    if count == 1:
        split = split_cases(cases, validation_share)
        if not split.test:
            raise InputError("The data has no test part, and too few subjects to draw one.")
        return [split]
    names = subjects(cases)
    if len(names) < count or len(names) - math.ceil(len(names) / count) < 2:
        raise InputError(f"{len(names)} subjects are too few for {count} folds.")
    folds = []
    for fold in range(count):
        tested = set(names[fold::count])
        marked = [replace(c, part="test" if c.subject in tested else None) for c in cases]
        folds.append(split_cases(marked, validation_share))
    return folds


def fold_cases(fold: Split) -> list[Case]:
    return [replace(case, part=part) for part in PARTS for case in getattr(fold, part)]


def check_folder(study: Path) -> None:
    if not is_free(study) and not (study / DESIGN).exists():
        raise InputError(f"{study} is not empty, and is not a study. Choose a new folder.")


def save_design(
    study: Path, networks: list[str], folds: Sequence[Split], settings: dict[str, Any]
) -> list[str]:
    """Save the design, or check it against the saved one. Returns every network of the study."""
    records = [fold.record() for fold in folds]
    design = {"format_version": FORMAT_VERSION, "settings": settings, "folds": records}
    design = json.loads(json.dumps(design, default=str))
    if (study / DESIGN).exists():
        saved = read_json(study / DESIGN)
        if saved.get("format_version") != FORMAT_VERSION:
            raise InputError(f"{study} is a study that this release cannot read.")
        before, now = saved["settings"], design["settings"]
        changed = sorted(key for key in before | now if before.get(key) != now.get(key))
        changed += ["data or folds"] * (saved["folds"] != design["folds"])
        if changed:
            raise InputError(
                f"{study} was started with other {', '.join(changed)}. Only --networks may change; "
                "choose a new folder for another design."
            )
        # The reference stays first, unless this call puts another of the study's networks there.
        known = saved["networks"]
        networks = list(
            dict.fromkeys(networks + known if networks[0] in known else known + networks)
        )
    write_json(study / DESIGN, {"networks": networks} | design)
    return networks
