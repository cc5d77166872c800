"""What sets each network apart."""

import pytest
import torch
from monai.networks.nets.attentionunet import AttentionBlock
from torch import nn

from monai_superunet.networks import (
    DynamicReceptiveField,
    ResidualConvBlock,
    SqueezeExcitation,
    create_network,
)
from monai_superunet.networks.caranet import AxialAttention, ReverseAttention
from monai_superunet.networks.pre_activation import PreActivationUnit, SummedPyramid
from monai_superunet.networks.res2net import Res2Block
from monai_superunet.networks.u_shaped import InceptionBlock, RecurrentConv
from monai_superunet.training import SegmentationLoss

IMAGE = torch.randn(2, 3, 64, 64, generator=torch.Generator().manual_seed(0))


def build(name, **options):
    torch.manual_seed(0)
    return create_network(name, 2, 3, 1, width=8, **options)


def parts(network, kind):
    return [module for module in network.modules() if isinstance(module, kind)]


def calls(network, *modules):
    """For each of `modules`, the (inputs, output) of its calls in one pass."""
    seen = [[] for _ in modules]
    for module, log in zip(modules, seen, strict=True):
        module.register_forward_hook(
            lambda _, inputs, output, log=log: log.append((inputs, output))
        )
    network(IMAGE)
    return seen


@pytest.mark.parametrize(
    ("name", "gates", "fields"),
    [
        ("super_unet", 9, 4),
        ("unet_drf", 0, 4),
        ("unet_fusion", 9, 0),
        ("super_unet_plain", 0, 0),
        ("super_unet_resnet18", 9, 4),
    ],
)
def test_super_unet_and_its_ablations_have_their_modules(name, gates, fields):
    network = build(name)
    assert len(parts(network, SqueezeExcitation)) == gates
    assert len(parts(network, DynamicReceptiveField)) == fields


def test_the_receptive_field_module_dilates_by_kernel_size_and_keeps_its_input():
    module = DynamicReceptiveField(2, 3)
    lasts = [parts(branch, nn.Conv2d)[-1] for branch in module.branches]
    assert [(c.kernel_size[0], c.dilation[0]) for c in lasts] == [(1, 1), (3, 3), (5, 5)]
    assert torch.equal(module(IMAGE)[:, 3:], IMAGE)


def test_excitation_widens_and_scales_whole_channels():
    module = SqueezeExcitation(2, 3)
    gates = module(IMAGE) / IMAGE
    assert module.squeeze.out_channels == 96
    assert torch.allclose(gates, gates[..., :1, :1].expand_as(gates))


def test_unet_has_eighteen_convolutions_four_poolings_and_four_up_convolutions():
    network = build("unet")
    assert sum(conv.kernel_size == (3, 3) for conv in parts(network, nn.Conv2d)) == 18
    assert len(parts(network, nn.MaxPool2d)) == len(parts(network, nn.ConvTranspose2d)) == 4


def test_res_unet_activates_first_and_strides():
    network = build("res_unet")
    unit = parts(network, PreActivationUnit)[1]
    assert [type(layer) for layer in unit.body[0]] == [nn.BatchNorm2d, nn.ReLU, nn.Conv2d]
    assert unit.body[0][2].stride == (2, 2)
    assert not parts(network, nn.MaxPool2d)


def test_inception_unet_has_four_branches_at_every_level():
    blocks = parts(build("inception_unet"), InceptionBlock)
    assert len(blocks) == 9
    for block in blocks:
        assert [conv.kernel_size[0] for conv in parts(block[0], nn.Conv2d)] == [1, 3, 5, 1]
        assert parts(block, nn.MaxPool2d)


def test_r2_unet_shares_weights_but_not_norms_over_its_steps():
    network = build("r2_unet")
    unit = parts(network, RecurrentConv)[0]
    convolved, normalised = calls(network, unit.conv, unit.norms[0])
    assert (len(convolved), len(normalised)) == (3, 1)


def test_unet_plus_plus_joins_every_earlier_node_of_a_level():
    network = build("unet_plus_plus")
    (seen,) = calls(network, network.body.upcat_0_4)
    assert seen[0][0][1].shape[1] == 4 * 8


@pytest.mark.parametrize(("name", "blocks"), [("attention_unet", 0), ("attention_res_unet", 9)])
def test_attention_gates_scale_each_skip_pixel(name, blocks):
    network = build(name)
    gates = parts(network, AttentionBlock)
    weights = calls(network, gates[0].psi)[0][0][1]
    assert (len(gates), len(parts(network, ResidualConvBlock))) == (4, blocks)
    assert weights.shape[1] == 1
    assert 0 < weights.min() < weights.max() < 1


def test_res_unet_plus_plus_has_two_summed_pyramids():
    pyramids = parts(build("res_unet_plus_plus"), SummedPyramid)
    assert [[b[0].dilation[0] for b in p.branches] for p in pyramids] == [[1, 6, 12, 18]] * 2


def test_segnet_unpools_to_the_places_that_it_pooled_from():
    network = build("segnet")
    pooled, unpooled = calls(network, network.pool, network.unpool)
    assert len(parts(network, nn.Conv2d)) == 26
    for (_, (_, indices)), ((_, used), _) in zip(pooled, reversed(unpooled), strict=True):
        assert used is indices


def test_linknet_adds_its_skips():
    network = build("linknet")
    skip, first, second = calls(network, network.encoder.layer3, *network.decoder[:2])
    assert torch.equal(second[0][0][0], first[0][1] + skip[0][1])


def test_unet3_plus_fuses_five_scales_at_every_node():
    network = build("unet3_plus")
    for seen in calls(network, *network.decoder):
        assert seen[0][1].shape[1] == 5 * 8
    assert all(len(node.branches) == 5 for node in network.decoder)


def test_full_scale_skips_carry_the_finest_map_to_the_deepest_node():
    network = build("full_scale_res_unet")
    finest, deepest = calls(network, network.encoder[0], network.decoder[0])
    assert torch.equal(deepest[0][0][0][:, :8], nn.functional.max_pool2d(finest[0][1], 8))


def test_each_part_of_the_full_scale_network_switches_off():
    whole = build("full_scale_res_unet")
    assert parts(whole, InceptionBlock)
    assert parts(whole, ResidualConvBlock)
    assert not parts(build("full_scale_res_unet", inception=False), InceptionBlock)
    assert not parts(build("full_scale_res_unet", residual=False), ResidualConvBlock)
    plain = build("full_scale_res_unet", full_scale=False)
    assert calls(plain, plain.decoder[0])[0][0][0][0].shape[1] == 64 + 128


def test_caranet_ignores_features_where_it_already_sees_foreground():
    network = build("caranet").eval()
    assert (len(parts(network, Res2Block)), len(parts(network, AxialAttention))) == (33, 6)
    stage, sure = parts(network, ReverseAttention)[0], torch.full((1, 1, 4, 4), 40.0)
    one, other = torch.randn(2, 1, 8, 4, 4)
    assert torch.equal(stage(one, sure), stage(other, sure))
    assert not torch.equal(stage(one, -sure), stage(other, -sure))


def test_dynunet_is_nnunets_plan():
    with torch.device("meta"):
        network = create_network("dynunet", 2, 3, 2, levels=8)
    assert parts(network, nn.InstanceNorm2d)
    assert round(sum(p.numel() for p in network.parameters()) / 1e6) == 46


@pytest.mark.parametrize(
    ("name", "options", "count"),
    [("caranet", {}, 4), ("unet_plus_plus", {}, 4), ("unet3_plus", {"deep_supervision": True}, 5)],
)
def test_side_outputs_are_supervised(name, options, count):
    outputs = build(name, **options)(IMAGE)
    assert [output.shape for output in outputs] == [(2, 1, 64, 64)] * count
    loss = SegmentationLoss(1)(outputs, (IMAGE[:, :1] > 0).float())
    assert all(gradient.any() for gradient in torch.autograd.grad(loss, outputs))
