"""Super U-Net's decoder on DINOv2-small: Oquab et al., TMLR (2024).

The pairing is from neither of this package's papers. It is for data with few labels.
"""

from collections.abc import Mapping

import torch
from monai.networks.blocks import MLPBlock, SABlock
from monai.networks.layers import Conv
from torch import nn
from torch.nn import functional

from monai_superunet.networks import layers
from monai_superunet.networks.base import SegmentationNetwork
from monai_superunet.networks.blocks import ResidualConvBlock
from monai_superunet.networks.levels import plan_levels
from monai_superunet.networks.super_unet import SuperDecoder

_PATCH, _HEAD_WIDTH = 14, 64
# The side of the published grid of position embeddings. A volume has no published weights.
_GRID = {2: 37, 3: 8}
_READ_AFTER = (4, 8, 12)
# On the logits. A run has only a few hundred steps, too few for the head to grow sure without it.
_GAIN = 6
_NAMES = {
    "embeddings.cls_token": "class_token",
    "embeddings.patch_embeddings.projection": "patches",
    "encoder.layer": "blocks",
    "attention.output.dense": "attention.out_proj",
    "layer_scale1.lambda1": "attention_scale",
    "layer_scale2.lambda1": "mlp_scale",
    "mlp.fc": "mlp.linear",
    "layernorm": "norm",
}


class _Block(nn.Module):
    """MONAI's `TransformerBlock` has no layer scale."""

    def __init__(self, width: int) -> None:
        super().__init__()
        heads = width // _HEAD_WIDTH if width % _HEAD_WIDTH == 0 else 1
        self.norm1, self.norm2 = nn.LayerNorm(width, 1e-6), nn.LayerNorm(width, 1e-6)
        self.attention = SABlock(width, heads, qkv_bias=True, use_flash_attention=True)
        self.mlp = MLPBlock(width, 4 * width)
        self.attention_scale = nn.Parameter(torch.full((width,), 0.1))
        self.mlp_scale = nn.Parameter(torch.full((width,), 0.1))

    def forward(self, tokens: torch.Tensor) -> torch.Tensor:
        tokens = tokens + self.attention_scale * self.attention(self.norm1(tokens))
        return tokens + self.mlp_scale * self.mlp(self.norm2(tokens))


class DinoV2Encoder(nn.Module):
    """A vision transformer that returns three of its layers as maps at 1/16 of the size."""

    def __init__(self, spatial_dims: int, in_channels: int, width: int) -> None:
        super().__init__()
        self.patches = Conv[Conv.CONV, spatial_dims](in_channels, width, _PATCH, _PATCH)
        self.class_token = nn.Parameter(0.02 * torch.randn(1, 1, width))
        self.positions = nn.Parameter(
            0.02 * torch.randn(1, width, *[_GRID[spatial_dims]] * spatial_dims)
        )
        self.blocks = nn.ModuleList(_Block(width) for _ in range(_READ_AFTER[-1]))
        self.norm = nn.LayerNorm(width, 1e-6)

    def forward(self, image: torch.Tensor) -> list[torch.Tensor]:
        # Its patches are 14 pixels wide, and the decoder's strides are powers of two.
        cells = [side // 16 for side in image.shape[2:]]
        linear, smooth = ("bilinear", "bicubic") if image.dim() == 4 else ("trilinear",) * 2
        grid = self.patches(functional.interpolate(image, [_PATCH * n for n in cells], mode=linear))
        grid = grid + functional.interpolate(self.positions, cells, mode=smooth)
        tokens = torch.cat([self.class_token.expand(grid.shape[0], -1, -1), grid.flatten(2).mT], 1)
        maps = []
        for number, block in enumerate(self.blocks, start=1):
            tokens = block(tokens)
            if number in _READ_AFTER:
                maps.append(self.norm(tokens[:, 1:]).mT.unflatten(2, cells))
        return maps

    def hold_early_layers(self) -> None:
        """Train only the later half. With pretrained weights, that makes a step much cheaper."""
        self.requires_grad_(False)
        self.blocks[len(self.blocks) // 2 :].requires_grad_(True)

    def own_names(self, published: Mapping[str, torch.Tensor]) -> dict[str, torch.Tensor]:
        """Hugging Face's state dict of DINOv2, as this module's."""
        weights = {}
        for name, tensor in published.items():
            for theirs, ours in _NAMES.items():
                name = name.replace(theirs, ours)
            weights[name] = tensor
        del weights["embeddings.mask_token"]
        positions = weights.pop("embeddings.position_embeddings")
        weights["class_token"] = weights["class_token"] + positions[:, :1]
        weights["positions"] = positions[:, 1:].mT.unflatten(2, (_GRID[2], _GRID[2]))
        for number in range(len(self.blocks)):
            for kind in ("weight", "bias"):
                attention = f"blocks.{number}.attention"
                parts = (f"{attention}.attention.{p}.{kind}" for p in ("query", "key", "value"))
                weights[f"{attention}.qkv.{kind}"] = torch.cat([weights.pop(p) for p in parts])
        return weights


class SuperUNetDinoV2(SegmentationNetwork):
    """Super U-Net's decoder on DINOv2-small, with a small convolutional path for the edges."""

    # Nearly all its time goes to matrix products, which are as fast in PyTorch.
    gains_from_openvino = False

    def __init__(
        self, spatial_dims: int, in_channels: int, out_channels: int, *, width: int = 384
    ) -> None:
        super().__init__(spatial_dims, in_channels, out_channels, width, 16)
        fine = max(width // 24, 8)
        self.encoder = DinoV2Encoder(spatial_dims, in_channels, width)
        self.stem = nn.Sequential(
            Conv[Conv.CONV, spatial_dims](in_channels, fine, 4, 4),
            ResidualConvBlock(spatial_dims, fine, fine, shortcut_kernel=1),
        )
        self.early = layers.conv_norm_relu(spatial_dims, width, 2 * fine, 1)
        self.late = layers.conv_norm_relu(spatial_dims, 2 * width, 8 * fine, 1)
        self.decoder = SuperDecoder(
            spatial_dims,
            [fine, 2 * fine, 8 * fine],
            [fine, 2 * fine],
            out_channels,
            expansion=2,
            receptive_field=True,
            branch_depth=1,
            branch_width=8,
            upsample="transposed",
            shortcut_kernel=1,
            levels=plan_levels(spatial_dims, [1, 2, 2]),
        )
        nn.init.constant_(self.decoder.head.get_parameter("bias"), -1 / _GAIN)

    def forward(self, image: torch.Tensor) -> torch.Tensor:
        padded = self.pad(image)
        early, *late = self.encoder(padded)
        maps = [
            self.stem(padded),
            layers.enlarge(self.early(early), 2),
            self.late(torch.cat(late, 1)),
        ]
        return self.crop(layers.enlarge(_GAIN * self.decoder(maps), 4), image)
