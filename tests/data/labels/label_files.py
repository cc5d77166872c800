"""Writes labels in each format, and settles their scheme."""

import json
import re
import shlex
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from monai_superunet.data.cases import Case
from monai_superunet.data.scheme import LabelOptions, LabelScheme
from monai_superunet.data.survey import settle_labels
from monai_superunet.errors import InputError
from monai_superunet.io.reader import read_image
from tests.helpers import save, save_volume


def disc(n=0, size=(64, 72), radius=14):
    y, x = np.indices(size)
    return ((y - 24 - 2 * n) ** 2 + (x - 30 - n) ** 2 < radius**2).astype(np.uint8)


def lines(first, width=3):
    return np.broadcast_to((np.arange(96)[:, None] - first) % 32 < width, (96, 96)).astype(np.uint8)


def thirds(*values, dtype=np.uint8):
    return np.repeat(np.array(values, dtype), 20, axis=0)[None].repeat(40, axis=0)


def palette(indices, *colours):
    picture = Image.fromarray(indices)
    picture.putpalette([channel for colour in colours for channel in colour])
    return picture


def write(pictures, ending=".png", folder="labels"):
    saver = save_volume if ending.startswith(".nii") else save
    return [saver(Path(folder, f"{n}{ending}"), picture) for n, picture in enumerate(pictures)]


def settle(labels, *words, image=None, **context):
    """The scheme as a bundle stores it. `words` are options, as they would be typed."""
    options = LabelOptions(**{k[2:]: v for k, v in zip(words[::2], words[1::2], strict=True)})
    cases = [Case(str(n), image or label, label, str(n)) for n, label in enumerate(labels)]
    scheme = settle_labels(cases, options, **context)
    stored = LabelScheme.from_json(json.loads(json.dumps(scheme.to_json())))
    assert stored == scheme
    # A resumed run must read the same labels in the same way, with no options.
    resumed = settle_labels(cases, LabelOptions(), data=context.get("data"), trained=stored)
    grid = read_image(image) if image else None
    assert all(np.array_equal(resumed.read(one, grid), scheme.read(one, grid)) for one in labels)
    return stored


def offers(message):
    """The options that a message offers, each as its words."""
    return [shlex.split(line) for line in re.findall(r"^ +(--.*)$", message, re.MULTILINE)]


def asked(labels, *words, **context):
    with pytest.raises(InputError) as stop:
        settle(labels, *words, **context)
    return offers(str(stop.value))


def save_segments(path, layers, segments, start=(0, 0, 0), extra=()):
    """A Slicer file on the identity RAS grid. `segments` are (name, layer, value)."""
    layers = np.asarray(layers, np.uint8)
    layered = len(layers) > 1
    voxels = layers if layered else layers[0]
    head = [
        "NRRD0004",
        "type: unsigned char",
        f"dimension: {voxels.ndim}",
        "space: left-posterior-superior",
        f"sizes: {' '.join(map(str, voxels.shape))}",
        f"space directions: {'none ' * layered}(-1,0,0) (0,-1,0) (0,0,1)",
        f"kinds: {'list ' * layered}domain domain domain",
        "encoding: raw",
        f"space origin: ({-start[0]},{-start[1]},{start[2]})",
        f"Segmentation_ReferenceImageExtentOffset:={' '.join(map(str, start))}",
        *extra,
    ]
    for number, (name, layer, value) in enumerate(segments):
        head.append(f"Segment{number}_Name:={name}")
        if value is not None:
            head += [f"Segment{number}_Layer:={layer}", f"Segment{number}_LabelValue:={value}"]
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes("\n".join([*head, "", ""]).encode() + voxels.tobytes("F"))
    return path


def save_json(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(content))
    return path


def save_labelme(path, shapes, size=(40, 30), image="image.png"):
    """`shapes` are (label, kind, points)."""
    listed = [{"label": name, "shape_type": kind, "points": at} for name, kind, at in shapes]
    content = {"shapes": listed, "imagePath": image, "imageWidth": size[0], "imageHeight": size[1]}
    return save_json(path, content)


def save_coco(path, objects, size=(40, 30)):
    """`objects` has, for each image, pairs of a category and a segmentation."""
    names = sorted({name for own in objects for name, _ in own}, reverse=True)
    content = {
        "images": [
            {"id": n, "file_name": f"{n}.png", "width": size[0], "height": size[1]}
            for n in range(len(objects))
        ],
        "categories": [{"id": 7 + n, "name": name} for n, name in enumerate([*names, "unused"])],
        "annotations": [
            {"image_id": n, "category_id": 7 + names.index(name), "segmentation": outline}
            for n, own in enumerate(objects)
            for name, outline in own
        ],
    }
    return save_json(path, content)


def run_lengths(mask):
    """COCO's uncompressed form of an (x, y) mask."""
    edges = np.flatnonzero(np.diff(np.concatenate([[0], mask.ravel(), [2]])))
    return {"size": list(mask.shape[::-1]), "counts": np.diff([0, *edges]).tolist()}
