"""The fastest way to run a network: ONNX Runtime in 2-D, channels-last in 3-D, half on a GPU."""

import hashlib
import io
import logging
import threading
import warnings
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import onnx
import onnxruntime
import torch
from platformdirs import user_cache_path
from torch import nn

from monai_superunet import networks
from monai_superunet.networks.base import SegmentationNetwork
from monai_superunet.utils.storage import write_bytes

Forward = Callable[[torch.Tensor], torch.Tensor]

_KEPT_SESSIONS = 8
_log = logging.getLogger(__name__)
_lock = threading.Lock()
# By the digest of the weights; None where the network has to run in torch.
_sessions: dict[str, Forward | None] = {}
_graphs: dict[str, bytes | None] = {}


def accelerated(network: Callable[..., Any], inputs: torch.Tensor) -> Forward:
    """A function that gives `network`'s output for tensors like `inputs`."""
    if not isinstance(network, nn.Module) or network.training or torch.is_grad_enabled():
        return network
    if inputs.is_cuda:
        return lambda window: torch.autocast("cuda")(network)(window).float()
    if inputs.device.type != "cpu":
        return network
    if inputs.dim() == 5:
        # ONNX Runtime has no fast 3-D convolution.
        return lambda window: network(window.contiguous(memory_format=torch.channels_last_3d))
    if not isinstance(network, SegmentationNetwork) or inputs.dtype != torch.float32:
        return network
    return _session_for(network) or network


def network_model(network: SegmentationNetwork) -> onnx.ModelProto:
    """`network` with its weights as an ONNX model from `image` to `logits`, for any size."""
    return _with_weights(_trace(network), network.state_dict())


def open_session(model: bytes) -> onnxruntime.InferenceSession:
    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = torch.get_num_threads()
    options.log_severity_level = 4
    # Idle threads would otherwise spin on the cores that torch needs next.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    # The plan is kept for each size of input, so memory would grow with a varied folder.
    options.enable_mem_pattern = False
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])


def _session_for(network: SegmentationNetwork) -> Forward | None:
    weights = network.state_dict()
    digest = hashlib.sha256(f"{type(network)}{list(weights)}".encode())
    for tensor in weights.values():
        digest.update(tensor.contiguous().numpy())
    key = digest.hexdigest()
    with _lock:
        if key not in _sessions:
            if len(_sessions) >= _KEPT_SESSIONS:
                del _sessions[next(iter(_sessions))]
            _sessions[key] = _build(network, weights)
        return _sessions[key]


def _build(network: SegmentationNetwork, weights: dict) -> Forward | None:
    """Put the weights into the network's graph, which is traced once and kept without them."""
    name = hashlib.sha256(f"{_code_version()}{network}".encode()).hexdigest()[:32]
    path = user_cache_path("monai_superunet") / f"{name}.onnx"
    if name not in _graphs:
        with suppress(Exception):  # missing or damaged: trace it again
            stored = path.read_bytes()
            reused = _checked_forward(stored, network, weights)
            _graphs[name] = stored
            return reused
    try:
        graph = _graphs[name] if name in _graphs else _trace(network)
        forward = None if graph is None else _checked_forward(graph, network, weights)
    except Exception as error:  # some layers have no ONNX form, such as unpooling
        _log.debug("%s runs in torch: %s", type(network).__name__, error)
        _graphs.setdefault(name, None)
        return None
    if name not in _graphs and graph is not None:
        _graphs[name] = graph
        with suppress(OSError):  # a read-only home only costs the next run a trace
            write_bytes(path, graph)
    return forward


def _trace(network: SegmentationNetwork) -> bytes:
    graph = io.BytesIO()
    free = {0: "batch"} | dict(zip((2, 3, 4), "xyz"[: network.spatial_dims], strict=False))
    with warnings.catch_warnings(action="ignore"):
        # The tracing exporter takes a second, where the newer one takes ten or more.
        torch.onnx.export(
            network,
            (_probe(network, 3),),
            graph,  # type: ignore[arg-type]
            dynamo=False,
            opset_version=18,
            export_params=False,
            do_constant_folding=False,
            keep_initializers_as_inputs=True,
            input_names=["image"],
            output_names=["logits"],
            dynamic_axes={"image": free, "logits": free},
        )
    return graph.getvalue()


def _with_weights(graph: bytes, weights: dict) -> onnx.ModelProto:
    model = onnx.load_from_string(graph)
    for given in model.graph.input[1:]:
        values = weights[given.name].contiguous().numpy()
        model.graph.initializer.append(onnx.numpy_helper.from_array(values, given.name))
    del model.graph.input[1:]
    return model


def _checked_forward(graph: bytes, network: SegmentationNetwork, weights: dict) -> Forward:
    session = open_session(_with_weights(graph, weights).SerializeToString())

    def forward(window: torch.Tensor) -> torch.Tensor:
        return torch.from_numpy(session.run(None, {"image": window.contiguous().numpy()})[0])

    # At another size than the trace's, so that a graph that is stale or fixed in size is caught.
    probe = _probe(network, 2)
    expected = network(probe)
    tolerance = 1e-3 * (1 + float(expected.abs().max()))
    torch.testing.assert_close(forward(probe), expected, atol=tolerance, rtol=0)
    return forward


def _probe(network: SegmentationNetwork, cells: int) -> torch.Tensor:
    sides = [network.stride * cells + 1 + axis * cells for axis in range(network.spatial_dims)]
    size = (1, network.in_channels, *sides)
    return torch.randn(size, generator=torch.Generator().manual_seed(0))


@cache
def _code_version() -> str:
    sources = sorted(Path(networks.__file__).parent.glob("*.py"))
    return hashlib.sha256(b"".join(map(Path.read_bytes, sources))).hexdigest() + torch.__version__
