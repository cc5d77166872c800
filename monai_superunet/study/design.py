"""What a study compares and on which folds, saved so that it can go on and grow."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from monai_superunet.bundle.network_defs import network_def, takes
from monai_superunet.data.cases import PARTS, Case, Split
from monai_superunet.data.splits import make_folds, restore_split
from monai_superunet.errors import InputError
from monai_superunet.networks import NETWORKS
from monai_superunet.utils.storage import is_free, read_json, write_json
from monai_superunet.workflows.train import TrainOptions

FORMAT_VERSION = 2
DESIGN = "study.json"
Variation = tuple[str, list[Any]]
_PRETRAINABLE = ("super_unet_resnet18", "linknet")
_ARGUMENT = re.compile(r"network_def(?:::|#)(\w+)")
_ADVICE = "Only --networks may change; choose a new folder for another design."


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
        network_def(name)  # refuses an unknown one
    return list(dict.fromkeys(given))


def make_arms(
    networks: Sequence[str],
    vary: Variation | None,
    options: TrainOptions,
    earlier: Sequence[str] = (),
) -> list[Arm]:
    """`earlier` are the study's other networks, which some of the options may be meant for."""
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
            if own.width and not takes(network_def(network), "width"):
                own = replace(own, width=None)
            overrides = {
                k: v for k, v in overrides.items() if _applies(k, network, [*networks, *earlier])
            }
            shown = value if isinstance(value, str) else json.dumps(value)
            arms.append(Arm(network, key and f"{key}={shown}", replace(own, overrides=overrides)))
    if len({arm.folder(Path(), 1) for arm in arms}) < len(arms):
        raise InputError(f"--vary needs distinct values, got {values}.")
    return arms


def _applies(key: str, network: str, networks: Sequence[str]) -> bool:
    """A network's argument goes to those that have it. One that none has is refused later."""
    found = _ARGUMENT.fullmatch(key)
    owners = [name for name in networks if found and takes(network_def(name), found[1])]
    return not owners or network in owners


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
    """Empty for a new study. Format 1 differs only in having no fingerprints of the labels."""
    saved = read_json(study / DESIGN) if (study / DESIGN).exists() else {}
    if saved and saved.get("format_version") not in (1, FORMAT_VERSION):
        raise InputError(f"{study} is a study that this release cannot read.")
    return saved


def save_design(
    study: Path, networks: list[str], folds: Sequence[Split], settings: dict[str, Any]
) -> list[str]:
    """Save the design, or check it against the saved one. Returns every network of the study."""
    records = [fold.record() for fold in folds]
    design = {"format_version": FORMAT_VERSION, "settings": settings, "folds": records}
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
