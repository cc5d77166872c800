"""Writes a bundle as one ONNX file, from its own transforms."""

import json
import logging
import warnings
from collections.abc import Callable, Sequence
from itertools import repeat
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
import torch
from monai.transforms import ScaleIntensityd, SqueezeDimd
from torch import nn

from monai_superunet.bundle.config import Config
from monai_superunet.data.sample import generate_case
from monai_superunet.data.scheme import LabelScheme
from monai_superunet.errors import InputError
from monai_superunet.inferers import WindowInferer
from monai_superunet.inferers.averaging import Mirrors, mean_of, mirrored
from monai_superunet.metrics import dice
from monai_superunet.networks import SegmentationNetwork
from monai_superunet.transforms import LogitsToMaskd, NormalizeChannelsd, ReadImaged, ResizeImaged
from monai_superunet.transforms.base import BoxTransform, IntensityTransform
from monai_superunet.transforms.sampling import paste, size_of, whole_box
from monai_superunet.utils.storage import write_bytes
from monai_superunet.workflows.segmenter import Segmenter

_FREE = torch.export.Dim.DYNAMIC
_WHOLE = (
    "Input `image`: uint8 (H, W, 3), RGB, any size. Outputs: `mask`, uint8 (H, W) class indices, "
    "and `probability`, (H, W), or (classes - 1, H, W) for more than two classes."
)


class _Before(nn.Module):
    def __init__(self, steps: Sequence[Any], mirrors: Mirrors) -> None:
        super().__init__()
        self.steps = steps
        self.mirrors = mirrors

    def forward(self, image: torch.Tensor) -> tuple[torch.Tensor, ...]:
        batch = image.permute(2, 1, 0)[None].float()
        size, box = size_of(batch), whole_box(batch)
        for step in self.steps:
            if isinstance(step, BoxTransform):
                batch, box = step.forward(batch)
            elif isinstance(step, IntensityTransform):
                batch = step.forward(batch)
            else:  # MONAI's ScaleIntensityd, which branches on the data
                batch = (batch - batch.min()) / (batch.max() - batch.min()).clamp_min(1e-6)
        return torch.cat(list(mirrored(repeat(batch), self.mirrors))), box, size


class _After(nn.Module):
    def __init__(self, threshold: float, mirrors: Mirrors) -> None:
        super().__init__()
        self.threshold = threshold
        self.mirrors = mirrors

    def forward(
        self, logits: torch.Tensor, box: torch.Tensor, size: torch.Tensor
    ) -> tuple[torch.Tensor, torch.Tensor]:
        logits = mean_of(mirrored(logits.split(1), self.mirrors))
        chances = paste(LabelScheme.probabilities(logits), box, size)
        probability = chances[0].transpose(1, 2)
        return LabelScheme.decide(chances, self.threshold)[0].T, probability.squeeze(0)


def export_bundle(bundle: str | Path, path: Path) -> str:
    """Write and check the file, and return what its caller needs to know."""
    if path.suffix != ".onnx":
        raise InputError(f"The output must end in .onnx, got {path}.")
    segmenter = Segmenter(bundle, device="cpu")
    network = segmenter.network
    if not isinstance(network, SegmentationNetwork):
        raise InputError("Only this package's networks export here; use MONAI's onnx_export.")
    try:
        model = _network_model(network)
    except torch.onnx.OnnxExporterError as error:
        cause = str(error).splitlines()[0][:120]
        raise InputError(f"{type(network).__name__} has no ONNX form: {cause}") from None
    if _is_exportable(segmenter):
        model = _whole_pipeline(model, segmenter)
        check, advice = _check_masks, _WHOLE
    else:
        check, advice = _check_logits, _network_advice(segmenter)
    onnx.helper.set_model_props(
        model, {"classes": json.dumps(segmenter.class_names), "use": advice}
    )
    content = model.SerializeToString()
    onnxruntime.disable_telemetry_events()
    check(onnxruntime.InferenceSession(content, providers=["CPUExecutionProvider"]).run, segmenter)
    write_bytes(path, content)
    return (
        f"Wrote {path} ({len(content) / 1e6:.1f} MB), and checked it against the bundle.\n{advice}"
    )


def _network_model(network: SegmentationNetwork) -> onnx.ModelProto:
    """From `image` to `logits`, for any size and batch."""
    sides = [stride * (3 + axis) + 1 for axis, stride in enumerate(network.strides)]
    free = dict.fromkeys([0, *range(2, 2 + len(sides))], _FREE)
    return _exported(network, [torch.zeros(2, network.in_channels, *sides)], [free], ["logits"])


def _is_exportable(segmenter: Segmenter) -> bool:
    """Whether every step has a form in ONNX, and the network sees an 8-bit picture whole."""
    first, *steps = segmenter.preprocessing.transforms
    after = [type(step) for step in segmenter.postprocessing.transforms]
    boxes = [step for step in steps if isinstance(step, BoxTransform)]
    inferer = segmenter.inferer
    size = boxes[0].spatial_size if boxes and isinstance(boxes[0], ResizeImaged) else None
    return (
        segmenter.spatial_dims == 2
        and isinstance(first, ReadImaged)
        and all(isinstance(s, BoxTransform | IntensityTransform | ScaleIntensityd) for s in steps)
        and not (first.channels or any(isinstance(step, NormalizeChannelsd) for step in steps))
        and len(boxes) <= 1
        and after == [LogitsToMaskd, SqueezeDimd]
        and isinstance(inferer, WindowInferer)
        and not (inferer.fixed and inferer.largest != size)
    )


def _whole_pipeline(network: onnx.ModelProto, segmenter: Segmenter) -> onnx.ModelProto:
    mirrors = segmenter.inferer.mirrors()
    first = _Before(segmenter.preprocessing.transforms[1:], mirrors)
    picture = torch.from_numpy(generate_case(np.random.default_rng(0), (90, 110))[0])
    with torch.no_grad():
        prepared, box, size = first(picture)
        logits = segmenter.network(prepared).contiguous()
    before = _exported(first, [picture], [{0: _FREE, 1: _FREE}], ["prepared", "box", "size"])
    last = _After(segmenter.postprocessing.transforms[0].threshold, mirrors)
    shapes = [{2: _FREE, 3: _FREE}, None, None]
    after = _exported(last, [logits, box, size], shapes, ["mask", "probability"])
    model = onnx.compose.merge_models(before, network, [("prepared", "image")], prefix2="network/")
    links = [("network/logits", "logits"), ("box", "box"), ("size", "size")]
    model = onnx.compose.merge_models(model, after, links, prefix2="after/")
    for output in model.graph.output:
        name = output.name.removeprefix("after/")
        model.graph.node.append(onnx.helper.make_node("Identity", [output.name], [name]))
        output.name = name
    # The three parts name their free sizes alike, though they are not the same sizes.
    del model.graph.value_info[:]
    _name_axes(model.graph.input[0], slice(0, 2))
    for value in model.graph.output:
        _name_axes(value, slice(-2, None))
    opsets = {entry.domain: entry.version for entry in model.opset_import}
    del model.opset_import[:]
    model.opset_import.extend(onnx.helper.make_opsetid(*entry) for entry in opsets.items())
    return model


def _name_axes(value: onnx.ValueInfoProto, axes: slice) -> None:
    for axis, name in zip(value.type.tensor_type.shape.dim[axes], "HW", strict=True):
        axis.dim_param = name


def _exported(
    module: nn.Module, inputs: Sequence[torch.Tensor], shapes: Sequence[Any], outputs: list[str]
) -> onnx.ModelProto:
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)  # it warns that torchvision is absent
    with warnings.catch_warnings(action="ignore"):
        program: Any = torch.onnx.export(
            module.eval(),
            tuple(inputs),
            dynamic_shapes=tuple(shapes),
            output_names=outputs,
            opset_version=18,
            dynamo=True,
            verbose=False,
        )
    model = program.model_proto
    for node in model.graph.node:
        del node.metadata_props[:]  # stack traces, with this machine's paths
    return model


def _network_advice(segmenter: Segmenter) -> str:
    config = segmenter.bundle.config("inference")
    axes = "x, y, z" if segmenter.spatial_dims == 3 else "width, height"
    tasks = [_described(step, config) for step in config["preprocessing"]["transforms"][1:]]
    dims = segmenter.inferer.mirrors()[-1]
    mirroring = f"Average it over mirror images along dimensions {dims}. " if dims else ""
    return (
        f"The file holds the network alone. Input `image`: float32 (batch, channels, {axes}). "
        f"Output: `logits`. Before it, do what these MONAI transforms do: {', then '.join(tasks)}. "
        f"Run it in windows of at most {segmenter.inferer.roi_size}. "
        f"{mirroring}After it, take the sigmoid of one channel or the softmax of several, and "
        "resample back."
    )


def _described(step: Config, config: Config) -> str:
    given = {
        key: config.get(value[1:], value) if str(value).startswith("@") else value
        for key, value in step.items()
        if key[0] != "_" and key != "keys" and value is not None
    }
    arguments = ", ".join(f"{key}={value}" for key, value in given.items())
    return f"{step['_target_']}({arguments})"


def _check_masks(run: Callable, segmenter: Segmenter) -> None:
    for size in ((301, 420), (760, 611)):
        picture = generate_case(np.random.default_rng(1), size)[0]
        mask, chances = run(None, {"image": picture})
        expected = segmenter.probabilities(picture)
        drift = np.abs(chances - expected).mean() if mask.shape == size else 1
        # A mask of a few pixels may differ by one; its probabilities then still agree closely.
        if drift > 1e-3 or (drift > 1e-5 and dice(mask, segmenter(picture)) < 0.99):
            raise InputError("The exported file's masks differ from the bundle's; nothing written.")


def _check_logits(run: Callable, segmenter: Segmenter) -> None:
    network: Any = segmenter.network
    probe = torch.randn(1, network.in_channels, *(37, 50, 33)[: network.spatial_dims])
    with torch.no_grad():
        expected = network(probe).numpy()
    (logits,) = run(None, {"image": probe.numpy()})
    if logits.shape != expected.shape or not np.allclose(logits, expected, atol=1e-2, rtol=1e-3):
        raise InputError("The exported file's logits differ from the bundle's; nothing written.")
