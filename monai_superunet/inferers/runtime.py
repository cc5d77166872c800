"""The fastest way to run a network: ONNX Runtime in 2-D, channels-last in 3-D, half on a GPU."""

import logging
import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any
from weakref import WeakKeyDictionary

import torch
from torch import nn

from monai_superunet.inferers.graphs import Forward, onnx_forward
from monai_superunet.networks import SegmentationNetwork
from monai_superunet.networks.outputs import main_output

_log = logging.getLogger(__name__)


@dataclass
class _Session:
    """A network in ONNX Runtime, with the weights that it was given. It has none if that failed."""

    forward: Forward | None = None
    graph: bytes | None = None
    weights: list[torch.Tensor] = field(default_factory=list)


class Runtime:
    """One inferer's sessions. Each lasts as long as its network."""

    def __init__(self) -> None:
        self.sessions: WeakKeyDictionary[nn.Module, _Session] = WeakKeyDictionary()
        self.lock = threading.Lock()

    def __reduce__(self) -> tuple[type, tuple]:
        return Runtime, ()  # sessions can be neither copied nor pickled

    def forward_of(self, network: Callable[..., Any], inputs: torch.Tensor) -> Callable[..., Any]:
        """A function that gives `network`'s output for tensors like `inputs`."""
        if not isinstance(network, nn.Module) or network.training or torch.is_grad_enabled():
            return network
        if inputs.is_cuda:
            return lambda window: main_output(torch.autocast("cuda")(network)(window)).float()
        if not inputs.is_cpu or inputs.dtype != torch.float32:
            return network
        if inputs.dim() == 5 and isinstance(network, SegmentationNetwork):
            # ONNX Runtime has no fast 3-D convolution.
            return lambda window: network(window.contiguous(memory_format=torch.channels_last_3d))
        if inputs.dim() == 5:
            return network
        with self.lock:
            return self._session(network).forward or network

    def _session(self, network: nn.Module) -> _Session:
        session = self.sessions.get(network)
        if session and not session.forward:
            return session
        weights = [*network.parameters(), *network.buffers()]
        # Comparing takes a millisecond. Version counters would miss a change made through `.data`.
        if session and all(map(torch.equal, weights, session.weights)):
            return session
        try:
            if not isinstance(network, SegmentationNetwork):
                raise TypeError("it is not one of this package's networks")
            forward, graph = onnx_forward(network, session.graph if session else None)
            session = _Session(forward, graph, [tensor.clone() for tensor in weights])
        except Exception as error:  # some layers have no ONNX form, such as unpooling
            cause = (str(error).splitlines() or [""])[0][:120]
            name = type(network).__name__
            _log.warning("%s runs in PyTorch, which is slower than ONNX Runtime: %s", name, cause)
            session = _Session()
        self.sessions[network] = session
        return session
