"""Which devices compute in bfloat16."""

import torch


def has_bfloat16(device: torch.device) -> bool:
    """Whether `device` has instructions for it. Elsewhere it is emulated, and slower."""
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device)[0] >= 8
    capabilities = torch.cpu.get_capabilities()
    return device.type == "cpu" and any(map(capabilities.get, ("avx512_bf16", "amx_bf16")))
