"""A network in OpenVINO, for inputs of any size, checked against PyTorch."""

import sys
from collections.abc import Callable
from functools import cache
from typing import Any

import torch

from monai_superunet.networks.base import SegmentationNetwork

Forward = Callable[[torch.Tensor], torch.Tensor]


def openvino_forward(network: SegmentationNetwork) -> Forward:
    """A function that gives the logits of `network`, with the weights that it has now."""
    core = _core()
    from monai_superunet.inferers.recording import record

    options = {
        # Some processors default to half precision, and a mask must not depend on the processor.
        "INFERENCE_PRECISION_HINT": "f32",
        "INFERENCE_NUM_THREADS": torch.get_num_threads(),
        "ENABLE_CPU_PINNING": False,
    }
    model = record(network, _noise(network, [2 * stride for stride in network.strides]))
    compiled = core.compile_model(model, "CPU", options)
    # It holds no reference to the network, so that both can be freed together.
    shapes = SegmentationNetwork(network.spatial_dims, 1, 1, 1, network.strides)

    def forward(window: torch.Tensor) -> torch.Tensor:
        padded = shapes.pad(window).contiguous().numpy()
        # A request of its own, so that threads share nothing and the logits need no copy.
        logits = compiled.create_infer_request().infer(
            [padded], share_inputs=True, share_outputs=True
        )[0]
        return shapes.crop(torch.from_numpy(logits), window)

    # At another size than the recording's, so that a graph that is fixed in size is caught.
    probe = _noise(network, [2 * s + 1 - axis for axis, s in enumerate(network.strides)])
    expected = network(probe)
    tolerance = 1e-3 * (1 + float(expected.abs().max()))
    torch.testing.assert_close(forward(probe), expected, atol=tolerance, rtol=0)
    return forward


@cache
def _core() -> Any:
    # Importing OpenVINO reports usage, unless this package is missing. Then it uses a stub.
    sys.modules.setdefault("openvino_telemetry", None)  # type: ignore[arg-type]
    import openvino

    return openvino.Core()


def _noise(network: SegmentationNetwork, size: list[int]) -> torch.Tensor:
    sides = [max(1, side) for side in size]
    return torch.randn(1, network.in_channels, *sides, generator=torch.Generator().manual_seed(0))
