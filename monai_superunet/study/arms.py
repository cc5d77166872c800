"""A study's arms, which options reach each, and the runs that train them."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from monai_superunet.bundle.network_defs import network_def, takes
from monai_superunet.errors import InputError
from monai_superunet.networks import NETWORKS
from monai_superunet.study.finding import listed
from monai_superunet.workflows.train import TrainOptions

Variation = tuple[str, list[Any]]
# Written last, so a run that has it is done.
TIMING = "timing.json"
_PRETRAINABLE = ("super_unet_resnet18", "super_unet_dinov2", "linknet")
_ARGUMENT = re.compile(r"network_def(?:::|#)(\w+)")


@dataclass(frozen=True)
class Arm:
    """A network with one value of the varied setting.

    Attributes:
        seed_step: from one of its seeds to the next.
    """

    network: str
    variant: str
    options: TrainOptions
    seed_step: int = 1

    @property
    def title(self) -> str:
        return f"{self.network} ({self.variant})" if self.variant else self.network

    @property
    def folder(self) -> Path:
        """Where its runs lie in the study."""
        return Path("runs", re.sub(r"[^\w.=-]+", "_", f"{self.network} {self.variant}".strip()))


@dataclass(frozen=True)
class Run:
    """One training. `repeat` counts an arm's seeds from 0, and `first_seed` is the study's."""

    arm: Arm
    fold: int
    repeat: int
    first_seed: int

    @property
    def seed(self) -> int:
        first = self.arm.options.overrides.get("seed", self.first_seed)
        return first + self.repeat * self.arm.seed_step

    @property
    def title(self) -> str:
        return f"{self.arm.title}, fold {self.fold}, seed {self.seed}"

    def folder(self, study: Path) -> Path:
        further = f"-seed-{self.seed}" if self.repeat else ""
        return study / self.arm.folder / f"fold-{self.fold}{further}"

    def is_done(self, study: Path) -> bool:
        return (self.folder(study) / TIMING).exists()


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
    everyone = [*networks, *earlier]
    key, values = vary or ("", [])
    if key and not any(_reaches(key, network, everyone) for network in everyone):
        raise InputError(f"--vary {key} would change none of these networks.")
    arms = []
    for network in networks:
        # Arms that the varied setting does not reach would be one network under several names.
        if not (key and _reaches(key, network, everyone)):
            arms.append(Arm(network, "", _options_for(network, options, everyone)))
            continue
        for value in values:
            if key in ("recipe", "width"):
                varied = replace(options, **{key: value})
            else:
                varied = replace(options, overrides=options.overrides | {key: value})
            variant = f"{key}={value if isinstance(value, str) else json.dumps(value)}"
            own = _options_for(network, varied, everyone)
            arms.append(Arm(network, variant, own, _seed_step(key, values)))
    if len({arm.folder for arm in arms}) < len(arms):
        raise InputError(f"--vary needs distinct values, got {values}.")
    return arms


def describe_reach(
    networks: Sequence[str], vary: Variation | None, options: TrainOptions
) -> list[str]:
    """A sentence for each option that not every network need have."""
    given = {key: f"--set {key}" for key in options.overrides if _ARGUMENT.fullmatch(key)}
    if options.width:
        given["width"] = "--width"
    if options.overrides.get("pretrained"):
        given["pretrained"] = "--pretrained"
    if vary and (vary[0] in ("width", "pretrained") or _ARGUMENT.fullmatch(vary[0])):
        given[vary[0]] = f"--vary {vary[0]}"
    sentences = []
    for key, option in given.items():
        reached = [network for network in networks if _reaches(key, network, networks)]
        if not (others := [network for network in networks if network not in reached]):
            sentences.append(f"{option} applies to every network.")
        elif reached:
            sentences.append(f"{option} applies to {listed(reached)}, and not to {listed(others)}.")
        else:
            sentences.append(f"{option} applies to none of these networks.")
    return sentences


def _options_for(network: str, options: TrainOptions, networks: Sequence[str]) -> TrainOptions:
    # Early stopping would give the networks different numbers of steps.
    overrides = {"patience": None, "pretrained": False} | options.overrides
    return replace(
        options,
        network=network,
        resume=True,
        width=options.width if _reaches("width", network, networks) else None,
        overrides={key: v for key, v in overrides.items() if _reaches(key, network, networks)},
    )


def _reaches(key: str, network: str, networks: Sequence[str]) -> bool:
    """A network's argument goes to those that have it. One that none has is refused later."""
    if key == "pretrained":
        return network in _PRETRAINABLE
    if key == "width":
        return takes(network_def(network), key)
    found = _ARGUMENT.fullmatch(key)
    owners = [name for name in networks if found and takes(network_def(name), found[1])]
    return not owners or network in owners


def _seed_step(key: str, values: list[Any]) -> int:
    """Arms that differ only in their seeds must never share one."""
    varies_seed = key == "seed" and all(isinstance(value, int) for value in values)
    return max(values) - min(values) + 1 if varies_seed else 1
