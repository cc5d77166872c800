"""The fastest way to run a network: OpenVINO on a CPU, and mixed precision on a GPU."""

import logging
import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any
from weakref import WeakKeyDictionary

import torch
from torch import nn

from monai_superunet.inferers.openvino import Forward, openvino_forward
from monai_superunet.networks import SegmentationNetwork
from monai_superunet.networks.outputs import main_output
from monai_superunet.utils.precision import has_bfloat16

_log = logging.getLogger(__name__)


@dataclass
class _Session:
    """A network in OpenVINO, with the weights that it was given. It has none if that failed."""

    forward: Forward | None = None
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
            half = torch.bfloat16 if has_bfloat16(inputs.device) else torch.float16
            return lambda window: main_output(torch.autocast("cuda", half)(network)(window)).float()
        if not inputs.is_cpu or inputs.dtype != torch.float32:
            return network
        ours = isinstance(network, SegmentationNetwork)
        if (ours and not network.gains_from_openvino) or (inputs.dim() == 5 and not ours):
            return network
        with self.lock:
            return self._session(network).forward or network

    def _session(self, network: nn.Module) -> _Session:
        session = self.sessions.get(network)
        if session and not session.forward:
            return session
        owned = (own for m in network.modules() for own in (m._parameters, m._buffers))
        weights = [tensor for own in owned for tensor in own.values() if tensor is not None]
        # Comparing takes a millisecond. Version counters would miss a change made through `.data`.
        if session and all(map(torch.equal, weights, session.weights)):
            return session
        try:
            if not isinstance(network, SegmentationNetwork):
                raise TypeError("it is not one of this package's networks")
            session = _Session(openvino_forward(network), [tensor.clone() for tensor in weights])
        except Exception as error:  # some layers have no translation, such as unpooling
            cause = (str(error).splitlines() or [""])[0][:120]
            name = type(network).__name__
            _log.warning("%s runs in PyTorch, which is slower than OpenVINO: %s", name, cause)
            session = _Session()
        self.sessions[network] = session
        return session
