"""A config's `network_def`, for one of our networks or for anyone's."""

import inspect
import sys
from importlib.machinery import PathFinder
from importlib.util import find_spec
from pathlib import Path
from pydoc import ErrorDuringImport, locate
from typing import Any

from monai.networks import nets

from monai_superunet.bundle.config import Config, component, references
from monai_superunet.errors import InputError, unknown
from monai_superunet.networks import NETWORKS, SuperUNet

_FACTORY = "monai_superunet.networks.create_network"
_SHAPE = ("spatial_dims", "in_channels", "out_channels")


def network_def(name: str, **options: object) -> Config:
    """The entry for a name in `NETWORKS`, or for a class's dotted path."""
    if "." not in name:
        if name not in NETWORKS:
            raise unknown("network", name, NETWORKS)
        return component(_FACTORY, name=name, **references(*_SHAPE), **options)
    definition = component(name)
    make_importable(definition)
    given = references(*_SHAPE) | {"img_size": "@patch_size"}
    named = inspect.signature(network_class(definition)).parameters
    return definition | {key: value for key, value in given.items() if key in named} | options


def network_name(definition: Config) -> str:
    """What a card or a table calls the network: its name in `NETWORKS`, or its dotted path."""
    target = str(definition.get("_target_"))
    return definition.get("name", target) if target == _FACTORY else target


def network_options(definition: Config) -> Config:
    """The arguments that are not settled by the data."""
    settled = ("name", *_SHAPE)
    return {key: v for key, v in definition.items() if key not in settled and key[0] != "_"}


def network_class(definition: Config) -> Any:
    name = network_name(definition)
    try:
        found = NETWORKS.get(name) or getattr(nets, name, None) or locate(name)
    except ErrorDuringImport as error:
        raise InputError(f"Cannot import the network {name}: {error.value!r}.") from None
    if not callable(found):
        raise InputError(
            f"Cannot find the network {name}. Its module must be installed, or lie in the working "
            "folder or in the bundle's."
        )
    return found


def takes(definition: Config, argument: str) -> bool:
    """Whether the network has this argument."""
    found = network_class(definition)
    ours = isinstance(found, type) and issubclass(found, SuperUNet)
    parameters = inspect.signature(SuperUNet if ours else found).parameters
    return argument in parameters or any(p.kind is p.VAR_KEYWORD for p in parameters.values())


def make_importable(definition: Any, *folders: Path) -> None:
    """Let Python find a network whose module is not installed, in `folders` or the working one."""
    module, dot, _ = str(definition.get("_target_")).partition(".")
    if not (dot and module.isidentifier()) or module in sys.modules or find_spec(module):
        return
    for folder in map(str, (*folders, Path.cwd())):
        if PathFinder.find_spec(module, [folder]):
            sys.path.append(folder)
            return


def local_module(definition: Config) -> Path | None:
    """The one file that defines a user's own network, which its runs keep a copy of."""
    name = network_name(definition).partition(".")[0]
    file = Path(getattr(sys.modules.get(name), "__file__", None) or "")
    return file if file.name == f"{name}.py" and "site-packages" not in file.parts else None
