"""Builds an OpenVINO graph from the torch functions that a network calls in one pass.

That takes a tenth of a second, so nothing needs a cache. Torch's exporter takes ten or more.
Import this through `inferers.openvino` alone, which turns OpenVINO's telemetry off first.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import openvino
import torch
from monai.utils import ensure_tuple_rep
from openvino import opset13 as ops
from torch import nn
from torch.overrides import TorchFunctionMode

Node = Any


def record(network: nn.Module, example: torch.Tensor) -> openvino.Model:
    """`network` for inputs of any size that, like `example`, need no padding."""
    free = [-1, example.shape[1], *[-1] * (example.dim() - 2)]
    image = ops.parameter(free, np.float32)
    with _Recorder({example: image}) as recorder:
        logits = network(example)
    return openvino.Model([recorder.nodes[logits]], [image])


class _Recorder(TorchFunctionMode):
    """Gives a node to each tensor that depends on the image. The others are constants."""

    def __init__(self, nodes: dict[torch.Tensor, Node]) -> None:
        super().__init__()
        self.nodes = nodes

    def __torch_function__(
        self, function: Any, types: Any, args: Sequence[Any] = (), kwargs: Any = None
    ) -> Any:
        result = function(*args, **(kwargs or {}))
        given = [one for arg in args for one in (arg if isinstance(arg, list | tuple) else [arg])]
        follows = any(isinstance(one, torch.Tensor) and one in self.nodes for one in given)
        made = result[0] if isinstance(result, tuple) and result else result
        if follows and isinstance(made, torch.Tensor):
            name = function.__name__.removesuffix("2d").removesuffix("3d").strip("_")
            if name not in _TRANSLATIONS:
                raise NotImplementedError(f"{name} has no translation")
            named = {key: self._node(value) for key, value in (kwargs or {}).items()}
            self.nodes[result] = _TRANSLATIONS[name](*map(self._node, args), **named)
        return result

    def _node(self, value: Any) -> Any:
        if isinstance(value, list | tuple):
            return list(map(self._node, value))
        if not isinstance(value, torch.Tensor):
            return value
        return self.nodes[value] if value in self.nodes else value.detach().numpy().copy()


def _axes(x: Node) -> int:
    return len(x.get_output_partial_shape(0)) - 2


def _each(x: Node, value: Any) -> list[Any]:
    return list(ensure_tuple_rep(value, _axes(x)))


def _by_channel(x: Node, values: np.ndarray) -> np.ndarray:
    return values.reshape(1, -1, *[1] * _axes(x))


def _affine(x: Node, weight: Any, bias: Any) -> Node:
    x = x if weight is None else ops.multiply(x, _by_channel(x, weight))
    return x if bias is None else ops.add(x, _by_channel(x, bias))


def _conv(x: Node, weight: Any, bias: Any, stride: Any, pad: Any, dilation: Any, _: int) -> Node:
    return _affine(ops.convolution(x, weight, stride, pad, pad, dilation), None, bias)


def _conv_transpose(
    x: Node, weight: Any, bias: Any, stride: Any, pad: Any, extra: Any, _: int, dilation: Any
) -> Node:
    x = ops.convolution_backprop_data(x, weight, stride, None, pad, pad, dilation, None, extra)
    return _affine(x, None, bias)


def _batch_norm(
    x: Node, mean: Any, variance: Any, weight: Any, bias: Any, eps: float, **_: Any
) -> Node:
    scale = weight / np.sqrt(variance + np.float32(eps))
    return _affine(x, scale, bias - mean * scale)


def _instance_norm(x: Node, weight: Any, bias: Any, eps: float, **_: Any) -> Node:
    return _affine(ops.mvn(x, np.arange(_axes(x)) + 2, True, eps, "inside_sqrt"), weight, bias)


def _max_pool(x: Node, size: Any, stride: Any, padding: Any, dilation: Any, **_: Any) -> Node:
    pad = _each(x, padding)
    return openvino.opset1.max_pool(x, _each(x, stride), pad, pad, _each(x, size))


def _avg_pool(x: Node, size: Any, stride: Any, padding: Any, *_: Any) -> Node:
    pad = _each(x, padding)
    return ops.avg_pool(x, _each(x, stride), pad, pad, _each(x, size), False)


def _interpolate(x: Node, scale_factor: Any, mode: str, **_: Any) -> Node:
    factors, axes = np.array(_each(x, scale_factor), np.float32), np.arange(_axes(x)) + 2
    if mode == "nearest":
        return ops.interpolate(
            x, factors, mode, "scales", None, None, "asymmetric", "floor", axes=axes
        )
    return ops.interpolate(x, factors, "linear_onnx", "scales", axes=axes)


def _pad(x: Node, padding: list[int], **_: Any) -> Node:
    before, after = (np.array([0, 0, *padding[end::2][::-1]]) for end in (0, 1))
    return ops.pad(x, before, after, "edge") if any(padding) else x


def _unchanged(x: Node, *_: Any, **__: Any) -> Node:
    return x


# They cover the arguments that this package's networks use. Every graph is checked before use.
_TRANSLATIONS: dict[str, Callable[..., Node]] = {
    "conv": _conv,
    "conv_transpose": _conv_transpose,
    "batch_norm": _batch_norm,
    "instance_norm": _instance_norm,
    "max_pool": _max_pool,
    "avg_pool": _avg_pool,
    "interpolate": _interpolate,
    "pad": _pad,
    # Python's `sum` begins by adding 0.
    "add": lambda x, y: ops.add(x, np.float32(y) if isinstance(y, int) else y),
    "mul": ops.multiply,
    "cat": lambda parts, dim: ops.concat(parts, dim),
    "mean": lambda x, axes, keepdim: ops.reduce_mean(x, axes, keepdim),
    "sigmoid": ops.sigmoid,
    "relu": lambda x, **_: ops.relu(x),
    "prelu": ops.prelu,
    "leaky_relu": lambda x, negative_slope, **_: ops.prelu(x, np.full(1, negative_slope, "f")),
    **dict.fromkeys(("narrow", "dropout", "float"), _unchanged),
}
