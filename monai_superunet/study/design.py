"""What a study compares and on which folds, saved so that it can go on and grow."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from monai_superunet.data.cases import PARTS, Case, Split
from monai_superunet.data.splits import make_folds, restore_split
from monai_superunet.errors import InputError
from monai_superunet.study.arms import Arm, Run, Variation
from monai_superunet.utils.storage import is_free, read_json, write_json

FORMAT_VERSION = 2
DESIGN = "study.json"
_SEEDS = 3
_ADVICE = "Only --networks, --seeds and --margin may change; another design needs a new folder."


@dataclass(frozen=True)
class Design:
    """Every arm of a study, its folds, and how many seeds each arm is to have."""

    arms: list[Arm]
    folds: list[Split]
    seeds: int
    first_seed: int

    def runs(self, arm: Arm, repeat: int) -> list[Run]:
        """The folds of one of an arm's seeds."""
        return [Run(arm, fold + 1, repeat, self.first_seed) for fold in range(len(self.folds))]


def seed_count(asked: int | None, saved: dict[str, Any], vary: Variation | None) -> int:
    """As asked, or else as the study has it. Where the seed is varied, each arm is one seed."""
    if asked is not None:
        if asked < 1:
            raise InputError(f"--seeds must be 1 or more, got {asked}.")
        return asked
    if saved:
        return saved.get("seeds", 1)
    return 1 if vary and vary[0] == "seed" else _SEEDS


def study_folds(
    study: Path, cases: Sequence[Case], count: int, validation_share: float
) -> list[Split]:
    """The folds that `study` began with, whatever today's rules would draw, or else new ones."""
    saved = read_design(study)
    if not saved:
        return make_folds(cases, count, validation_share)
    try:
        if len(saved["folds"]) != count:
            raise InputError("it was started with other folds.")
        return [restore_split([c for c in cases if c.label], fold) for fold in saved["folds"]]
    except InputError as error:
        raise InputError(f"Cannot go on with {study}: {error} {_ADVICE}") from None


def fold_cases(fold: Split) -> list[Case]:
    return [replace(case, part=part) for part in PARTS for case in getattr(fold, part)]


def check_folder(study: Path) -> None:
    if not is_free(study) and not (study / DESIGN).exists():
        raise InputError(f"{study} is not empty, and is not a study. Choose a new folder.")


def read_design(study: Path) -> dict[str, Any]:
    """Empty for a new study. Format 1 has one seed, and no fingerprints of the labels."""
    saved = read_json(study / DESIGN) if (study / DESIGN).exists() else {}
    if saved and saved.get("format_version") not in (1, FORMAT_VERSION):
        raise InputError(f"{study} is a study that this release cannot read.")
    return saved


def save_design(
    study: Path, networks: list[str], plan: Design, settings: dict[str, Any]
) -> list[str]:
    """Save the design, or check it against the saved one. Returns every network of the study."""
    design: dict[str, Any] = {
        "format_version": FORMAT_VERSION,
        "seeds": plan.seeds,
        "first_seed": plan.first_seed,
        "settings": settings,
        "folds": [fold.record() for fold in plan.folds],
    }
    design = json.loads(json.dumps(design, default=str))
    if saved := read_design(study):
        before, now = saved["settings"], design["settings"]
        if changed := sorted(key for key in before | now if before.get(key) != now.get(key)):
            raise InputError(f"{study} was started with other {', '.join(changed)}. {_ADVICE}")
        # The reference stays first, unless this call puts another of the study's networks there.
        known = saved["networks"]
        networks = list(
            dict.fromkeys(networks + known if networks[0] in known else known + networks)
        )
    write_json(study / DESIGN, {"networks": networks} | design)
    return networks
