"""A trained network, rebuilt to predict as fast as the device allows."""

import torch
from torch import Tensor, nn

from myotome.learning.device import Device, channels_last
from myotome.learning.unet import UNet, Unit


def folded(network: UNet, device: Device) -> UNet:
    """Fold batch normalisation into the convolutions. `network` is changed, and can no longer train."""
    network.eval().requires_grad_(False)
    units = {name: unit for name, unit in network.named_modules() if isinstance(unit, Unit)}
    for unit in units.values():
        conv, norm = unit.conv, unit.norm
        if isinstance(norm, nn.BatchNorm2d | nn.BatchNorm3d):
            assert norm.running_mean is not None and norm.running_var is not None
            conv.weight, conv.bias = nn.utils.fuse_conv_bn_weights(
                conv.weight,
                None,
                norm.running_mean,
                norm.running_var,
                norm.eps,
                norm.weight,
                norm.bias,
                conv.transposed,
            )
            unit.norm = nn.Identity()
    network.to(device.kind, device.half, memory_format=channels_last(network.spec.dims))  # type: ignore[call-overload]
    if device.kind == "cpu" and torch.backends.mkldnn.is_available():
        for name, unit in units.items():
            if isinstance(unit.norm, nn.Identity) and not unit.conv.transposed and not unit.leak:
                network.set_submodule(name, _FusedUnit(unit))
    return network


class _FusedUnit(nn.Module):
    """Convolution, shortcut and ReLU in one oneDNN pass.

    This also avoids torch's own convolution, which it picks for one small volume and is six times slower.
    """

    def __init__(self, unit: Unit) -> None:
        super().__init__()
        conv = unit.conv
        self._arguments = (conv.weight, conv.bias, conv.padding, conv.stride, conv.dilation, 1)

    def forward(self, x: Tensor, shortcut: Tensor | None = None) -> Tensor:
        fused = torch.ops.mkldnn._convolution_pointwise
        if shortcut is None:
            return fused.default(x, *self._arguments, "relu", [], "")
        return fused.binary(x, shortcut, *self._arguments, "add", None, "relu", [], None)
