"""Random schemes, taken through every label encoding and back."""

from pathlib import Path

import numpy as np
import pytest
import torch

from monai_superunet.data.label_sources import CocoImage, StructureFiles
from monai_superunet.data.labels.values import pack, show_value
from monai_superunet.io.masks import write_mask
from monai_superunet.io.reader import read_image
from monai_superunet.io.segments import FORMATS, write_segments
from tests.data.labels.label_files import (
    palette,
    run_lengths,
    save_coco,
    save_labelme,
    save_segments,
    settle,
)
from tests.helpers import save, save_ct_series, save_volume

NAMES = ["liver", "Spleen", "left kidney", "κύστη", "=sum(a)", "CD4+", "CD4-"]
SIZE = (40, 30)
PICTURES = ("grey", "deep", "float", "colour", "palette", "picture files", "labelme", "coco")
VOLUMES = ("nifti", "volume files", "segments", "layers", "dicom-seg", "rtstruct")


def draw(random, count, size):
    """A box for each of `count` classes, in its own band of x."""
    label, boxes = np.zeros(size, np.uint8), {}
    for band, number in enumerate(random.permutation(count) + 1):
        start = [5 * band + 1, *(random.integers(1, side // 2) for side in size[1:])]
        end = [5 * band + random.integers(3, 6), *(side - 1 for side in size[1:])]
        label[tuple(map(slice, start, end))] = number
        boxes[number] = start, end
    return label, boxes


def write_values(kind, random, labels, count):
    """The files, and the value that stands for each number in them."""
    if kind in ("colour", "palette"):
        table = random.integers(0, 256, (count + 1, 3), np.uint8)
        words = [show_value(pack(colour)) for colour in table]
    else:
        low, high, dtype = {
            "grey": (0, 256, np.uint8),
            "deep": (0, 65536, np.uint16),
            "float": (0, 500, np.float32),
            "nifti": (-200, 2000, np.int16),
        }[kind]
        table = random.choice(np.arange(low, high), count + 1, replace=False).astype(dtype)
        words = [f"{value:g}" for value in table]
    paths = []
    for n, label in enumerate(labels):
        if kind == "nifti":
            paths.append(save_volume(Path(f"{n}.nii.gz"), table[label]))
        elif kind == "palette":  # in another order in each file
            order = random.permutation(count + 1).astype(np.uint8)
            picture = palette(order[label.T], *table[np.argsort(order)].tolist())
            paths.append(save(Path(f"{n}.png"), picture))
        else:
            paths.append(save(Path(f"{n}.{'tif' if kind == 'float' else 'png'}"), table[label.T]))
    return paths, words


def write_structures(kind, random, n, label, boxes, names, image):
    present = {names[number - 1]: number for number in boxes}
    if kind.endswith("files"):
        saver, ending = (save, "png") if label.ndim == 2 else (save_volume, "nii")
        masks = {name: (label == k) * random.choice([1, 255]) for name, k in present.items()}
        turned = {name: (mask.T if label.ndim == 2 else mask) for name, mask in masks.items()}
        return StructureFiles(
            tuple(
                (name, saver(Path(f"{n}/{present[name]}.{ending}"), mask.astype(np.uint8)))
                for name, mask in turned.items()
            )
        )
    if kind == "labelme":
        corners = {k: [list(map(int, a)), [int(e) - 1 for e in b]] for k, (a, b) in boxes.items()}
        return save_labelme(
            Path(f"{n}.json"), [(s, "rectangle", corners[k]) for s, k in present.items()]
        )
    if kind == "coco":
        objects = [(name, run_lengths((label == k).astype(int))) for name, k in present.items()]
        return CocoImage(save_coco(Path(f"{n}.json"), [objects]), 0)
    if kind == "segments":
        values = np.array([0, *random.permutation(len(names)) + 1])
        segments = [(name, 0, values[k]) for name, k in present.items()]
        return save_segments(Path(f"{n}.seg.nrrd"), [values[label]], segments)
    if kind == "layers":
        layers = [(label == k)[1:, 1:, 1:] for k in present.values()]
        segments = [(name, layer, 1) for layer, name in enumerate(present)]
        return save_segments(Path(f"{n}.seg.nrrd"), layers, segments, (1, 1, 1))
    path = Path(f"{n}{FORMATS[kind]}")
    write_segments(kind, path, label, image, ["background", *names])
    return path


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("kind", [*PICTURES, *VOLUMES])
def test_a_random_scheme_survives_every_encoding(kind, seed):
    random = np.random.default_rng([seed, *kind.encode()])
    size = SIZE if kind in PICTURES else (*SIZE, 6)
    count, ignores = int(random.integers(1, 7)), bool(random.integers(2))
    names = random.permutation(NAMES)[: count + ignores].tolist()
    drawn = [draw(random, len(names), size) for _ in range(3)]
    labels = [label for label, _ in drawn]
    if kind in ("dicom-seg", "rtstruct"):
        save_ct_series(source := Path("ct"), labels[0].astype(np.int16))
    elif kind in VOLUMES:
        source = save_volume(Path("image.nii"), labels[0])
    else:
        source = save(Path("image.png"), labels[0].T)
    image = read_image(source)

    if kind in ("grey", "deep", "float", "colour", "palette", "nifti"):
        files, (ground, *words) = write_values(kind, random, labels, len(names))
        options = ["--background", ground]
    else:
        files = [
            write_structures(kind, random, n, *own, names, image) for n, own in enumerate(drawn)
        ]
        options, words = [], names
    # A name cannot hold "=" on the command line, so there the classes get plain ones.
    given = [f"c{number}" for number in range(count)]
    options += ["--classes", ",".join(map("=".join, zip(given, words, strict=False)))]
    options += ["--ignore", words[-1]] * ignores

    scheme = settle(files, *options, image=source)
    assert scheme.names == ("background", *given)
    assert scheme.ignore_index == (count + 1 if ignores else None)
    for file, label in zip(files, labels, strict=True):
        assert np.array_equal(scheme.read(file, image), label)

    # From perfect logits to the file that `predict` writes, and back.
    truth = torch.from_numpy(labels[0] * (labels[0] <= count)).long()
    logits = 20 * torch.nn.functional.one_hot(truth, count + 1).movedim(-1, 0)[None] - 10.0
    mask = scheme.decide(scheme.probabilities(logits[:, -scheme.out_channels :]), 0.5)[0].numpy()
    saved = Path("mask.png" if kind in PICTURES else "mask.nii.gz")
    write_mask(saved, mask, image, scheme.values)
    assert np.array_equal(scheme.read_mask(saved, image), truth)
