"""A network as an ONNX graph. It is traced once, and cached on disk without its weights."""

import hashlib
import io
import warnings
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path

import onnx
import onnxruntime
import torch
from platformdirs import user_cache_path

from monai_superunet import networks
from monai_superunet.networks.base import SegmentationNetwork
from monai_superunet.utils.storage import write_bytes

Forward = Callable[[torch.Tensor], torch.Tensor]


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


def onnx_forward(network: SegmentationNetwork, graph: bytes | None = None) -> tuple[Forward, bytes]:
    """`network` in ONNX Runtime, checked against PyTorch, and its graph for the next weights."""
    name = hashlib.sha256(f"{_code_version()}{network}".encode()).hexdigest()[:32]
    path = user_cache_path("monai_superunet") / f"{name}.onnx"
    with suppress(Exception):  # missing, damaged or stale: trace it again
        graph = graph or path.read_bytes()
        return _checked_forward(graph, network), graph
    graph = _trace(network)
    forward = _checked_forward(graph, network)
    with suppress(OSError):  # a read-only home only costs the next run a trace
        write_bytes(path, graph)
    return forward, graph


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


def _checked_forward(graph: bytes, network: SegmentationNetwork) -> Forward:
    session = open_session(_with_weights(graph, network.state_dict()).SerializeToString())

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
