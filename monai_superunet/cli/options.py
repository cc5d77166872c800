"""Options that several commands share."""

import json
import re
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from monai_superunet.errors import InputError

if TYPE_CHECKING:
    from monai_superunet.bundle.datasets import DataOptions

Data = Annotated[Path, Argument(help="A folder of images and labels, or a CSV list of them.")]
Device = Annotated[
    str | None, Option(help="cpu, cuda, cuda:N or mps.", show_default="a GPU if any")
]
Resume = Annotated[bool, Option("--resume", help="Go on where this command was stopped.")]
Overrides = Annotated[
    list[str] | None,
    Option("--set", metavar="KEY=VALUE", help="Change a setting of the config. Repeatable."),
]
TrainingBundle = Annotated[
    str | None,
    Option(help="A bundle's name or folder.", show_default="one planned for the data"),
]
Width = Annotated[int | None, Option(min=1, help="Filters in the network's first level.")]
AsPublished = Annotated[
    bool, Option("--as-published", help="Super U-Net as in its paper, not the recipe's light one.")
]
Recipe = Annotated[str | None, Option(help="default, beeche2022 or huang2023.")]
Epochs = Annotated[int | None, Option(min=1, help="Fit the schedule into this many epochs.")]
Minutes = Annotated[float | None, Option(help="Fit the schedule into this many minutes.")]
Seed = Annotated[int | None, Option(min=0, help="Of the weights and the augmentation.")]
Finetune = Annotated[bool, Option("--finetune", help="Start from the bundle's weights.")]
Pretrained = Annotated[
    bool | None,
    Option(
        "--pretrained/--no-pretrained",
        help="Download published weights for a DINOv2 or ResNet-18 encoder.",
        show_default="as the plan or the bundle has it",
    ),
]
Images = Annotated[
    list[str] | None,
    Option(help="The images' folder or pattern, if unclear. Repeat it for one file a channel."),
]
Labels = Annotated[
    list[str] | None,
    Option(help="The labels' folder or pattern, if unclear. Repeat it for one file a structure."),
]
Subject = Annotated[
    str | None,
    Option(metavar="REGEX", help="Searched for in a case's path; its first group is the subject."),
]
Classes = Annotated[
    str | None,
    Option(
        metavar="NAME=VALUE,...",
        help="Each class's value in the labels: a number, a colour such as #ff0000, or any.",
    ),
]
Background = Annotated[str | None, Option(metavar="VALUE", help="The labels' background.")]
Ignore = Annotated[
    str | None, Option(metavar="VALUE", help="Marks pixels that count in neither loss nor scores.")
]


def data_options(
    images: list[str] | None, labels: list[str] | None, subject: str | None, *meaning: str | None
) -> "DataOptions":
    """`meaning` is what was given for --classes, --background and --ignore."""
    from monai_superunet.bundle.datasets import DataOptions
    from monai_superunet.data.scheme import LabelOptions

    return DataOptions(images or None, labels or None, subject, LabelOptions(*meaning))


def overrides(pairs: list[str] | None, **given: Any) -> dict[str, Any]:
    """The config overrides for the options that were given, then for each KEY=VALUE."""
    settings = {
        key: value for key, value in given.items() if value is not None and value is not False
    }
    for pair in pairs or []:
        key, value = split_pair(pair)
        settings[key] = parse_value(value)
    return settings


def parse_variation(text: str) -> tuple[str, list[Any]]:
    """KEY=A,B as the key and its values. A value may itself be a list in brackets."""
    key, values = split_pair(text)
    return key, [parse_value(value.strip()) for value in re.split(r",(?![^\[]*\])", values)]


def split_pair(pair: str) -> tuple[str, str]:
    key, equals, value = pair.partition("=")
    if not key or not equals:
        raise InputError(f"{pair!r} is not of the form KEY=VALUE.")
    return key, value


def parse_value(text: str) -> Any:
    try:
        return json.loads({"True": "true", "False": "false", "None": "null"}.get(text, text))
    except ValueError:
        return text
