"""The networks that bench/networks.py times, with random weights."""

import io
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import timm
import torch
import torchvision
from torch import Tensor, nn
from torch.nn import functional


class UNet3d(nn.Module):
    """Four levels with instance norm, as for medical volumes."""

    WIDTHS = (32, 64, 128, 256)

    def __init__(self) -> None:
        super().__init__()
        self.down = nn.ModuleList(self.level(*pair) for pair in pairwise((1, *self.WIDTHS)))
        self.up = nn.ModuleList(nn.ConvTranspose3d(b, a, 2, 2) for a, b in pairwise(self.WIDTHS))
        self.merge = nn.ModuleList(self.level(2 * width, width) for width in self.WIDTHS[:-1])
        self.head = nn.Conv3d(self.WIDTHS[0], 3, 1)

    @staticmethod
    def level(channels: int, width: int) -> nn.Module:
        layers: list[nn.Module] = []
        for count in (channels, width):
            norm = nn.InstanceNorm3d(width, affine=True)
            layers += [nn.Conv3d(count, width, 3, padding=1), norm, nn.LeakyReLU()]
        return nn.Sequential(*layers)

    def forward(self, x: Tensor) -> Tensor:
        skips = [self.down[0](x)]
        for level in self.down[1:]:
            skips.append(level(functional.max_pool3d(skips[-1], 2)))
        x = skips.pop()
        for up, merge in zip(self.up[::-1], self.merge[::-1], strict=True):
            x = merge(torch.cat([skips.pop(), up(x)], 1))
        return self.head(x)


def _normed_conv(channels: int, filters: int) -> list[nn.Module]:
    return [nn.GroupNorm(32, channels), nn.SiLU(), nn.Conv2d(channels, filters, 3, padding=1)]


class DecoderBlock(nn.Module):
    def __init__(self, channels: int, width: int) -> None:
        super().__init__()
        self.branch = nn.Sequential(*_normed_conv(channels, width), *_normed_conv(width, width))
        self.shortcut = nn.Conv2d(channels, width, 1) if channels != width else nn.Identity()

    def forward(self, x: Tensor) -> Tensor:
        return self.shortcut(x) + self.branch(x)


class PixelAttention(nn.Module):
    """One head, as wide as the image has channels."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.norm = nn.GroupNorm(32, width)
        self.qkv = nn.Linear(width, 3 * width)
        self.out = nn.Linear(width, width)

    def forward(self, x: Tensor) -> Tensor:
        tokens = self.norm(x).flatten(2).transpose(1, 2)
        mixed = functional.scaled_dot_product_attention(*self.qkv(tokens)[:, None].chunk(3, -1))
        return x + self.out(mixed[:, 0]).transpose(1, 2).reshape(x.shape)


def vae_decoder() -> nn.Module:
    """As in latent diffusion: from 64 x 64 latents to 512 x 512 pixels."""
    layers = [nn.Conv2d(4, 512, 3, padding=1), DecoderBlock(512, 512), PixelAttention(512)]
    layers.append(DecoderBlock(512, 512))
    for channels, width in pairwise((512, 512, 512, 256, 128)):
        layers += [DecoderBlock(channels, width), DecoderBlock(width, width)]
        if width > 128:
            layers += [nn.Upsample(scale_factor=2), nn.Conv2d(width, width, 3, padding=1)]
    return nn.Sequential(*layers, *_normed_conv(128, 3))


class DenseBlock(nn.Module):
    """Each layer reads the outputs of all those before it."""

    def __init__(self) -> None:
        super().__init__()
        self.growing = nn.ModuleList(
            nn.Conv2d(width, 32, 3, padding=1) for width in range(64, 192, 32)
        )
        self.leave = nn.Conv2d(192, 64, 3, padding=1)

    def forward(self, x: Tensor) -> Tensor:
        parts = [x]
        for layer in self.growing:
            parts.append(functional.leaky_relu(layer(torch.cat(parts, 1)), 0.2))
        return x + 0.2 * self.leave(torch.cat(parts, 1))


def esrgan() -> nn.Module:
    """It enlarges four times. Its tensors have the usual sizes, but it has 3 blocks of the 69."""
    layers = [nn.Conv2d(3, 64, 3, padding=1), DenseBlock(), DenseBlock(), DenseBlock()]
    for _ in range(2):
        layers += [nn.Upsample(scale_factor=2), nn.Conv2d(64, 64, 3, padding=1), nn.LeakyReLU(0.2)]
    return nn.Sequential(*layers, nn.Conv2d(64, 3, 3, padding=1))


def _unit(channels: int, filters: int, size: int = 1, stride: int = 1) -> nn.Module:
    conv = nn.Conv2d(channels, filters, size, stride, size // 2, bias=False)
    return nn.Sequential(conv, nn.BatchNorm2d(filters), nn.SiLU())


class SplitStage(nn.Module):
    """Half of the channels go through bottlenecks, and every step's result is joined."""

    def __init__(self, channels: int, width: int, depth: int = 1) -> None:
        super().__init__()
        half = width // 2
        self.enter = _unit(channels, width)
        self.bottlenecks = nn.ModuleList(
            nn.Sequential(_unit(half, half, 3), _unit(half, half, 3)) for _ in range(depth)
        )
        self.leave = _unit(width + depth * half, width)

    def forward(self, x: Tensor) -> Tensor:
        kept, x = self.enter(x).chunk(2, 1)
        parts = [kept, x]
        for bottleneck in self.bottlenecks:
            x = x + bottleneck(x)
            parts.append(x)
        return self.leave(torch.cat(parts, 1))


class Detector(nn.Module):
    """A small YOLO: split stages, a feature pyramid and three heads."""

    def __init__(self) -> None:
        super().__init__()
        self.fine = nn.Sequential(_unit(3, 32, 3, 2), self.halving(32, 1), self.halving(64, 2))
        self.middle = self.halving(128, 2)
        self.coarse = nn.Sequential(self.halving(256, 1), _unit(512, 256))
        self.after_pools = _unit(1024, 512)
        self.to_middle, self.to_fine = SplitStage(768, 256), SplitStage(384, 128)
        self.heads = nn.ModuleList(
            nn.Sequential(_unit(width, 128, 3), _unit(128, 128, 3), nn.Conv2d(128, 84, 1))
            for width in (128, 256, 512)
        )

    @staticmethod
    def halving(width: int, depth: int) -> nn.Module:
        return nn.Sequential(_unit(width, 2 * width, 3, 2), SplitStage(2 * width, 2 * width, depth))

    @staticmethod
    def joined(coarser: Tensor, finer: Tensor) -> Tensor:
        return torch.cat([functional.interpolate(coarser, scale_factor=2), finer], 1)

    def forward(self, x: Tensor) -> Tensor:
        fine = self.fine(x)
        middle = self.middle(fine)
        pools = [self.coarse(middle)]
        while len(pools) < 4:
            pools.append(functional.max_pool2d(pools[-1], 5, 1, 2))
        coarse = self.after_pools(torch.cat(pools, 1))
        middle = self.to_middle(self.joined(coarse, middle))
        levels = (self.to_fine(self.joined(middle, fine)), middle, coarse)
        return torch.cat([self.heads[i](level).flatten(2) for i, level in enumerate(levels)], 2)


class OneOutput(nn.Module):
    """Of a network that gives a dictionary."""

    def __init__(self, network: nn.Module, key: str) -> None:
        super().__init__()
        self.network, self.key = network, key

    def forward(self, x: Tensor) -> Tensor:
        return self.network(x)[self.key]


def _transformers() -> Any:
    import transformers  # It takes seconds to import, and most networks do without it.

    return transformers


def whisper_encoder() -> nn.Module:
    """That of whisper-tiny. Its attention is over 1,500 tokens."""
    library = _transformers()
    return OneOutput(library.WhisperModel(library.WhisperConfig()).encoder, "last_hidden_state")


def segformer() -> nn.Module:
    library = _transformers()
    config = library.SegformerConfig(num_labels=19)
    return OneOutput(library.SegformerForSemanticSegmentation(config), "logits")


def deeplab() -> nn.Module:
    models = torchvision.models.segmentation
    return OneOutput(models.deeplabv3_mobilenet_v3_large(weights_backbone=None), "out")


@dataclass(frozen=True)
class Network:
    make: Callable[[], nn.Module]
    shape: tuple[int, ...] = (3, 224, 224)  # Of one input.
    batch: int = 32  # The larger of the two that are timed.

    def build(self) -> nn.Module:
        """With weights that keep the signal alive, and norms and scales that do something."""
        torch.manual_seed(0)
        network = self.make().eval()
        has_batch_norm = any(isinstance(module, nn.BatchNorm2d) for module in network.modules())
        for module in network.modules():
            if isinstance(module, nn.Conv2d) and has_batch_norm:
                nn.init.normal_(module.weight, std=(1.3 / module.weight[0].numel()) ** 0.5)
            if isinstance(module, nn.BatchNorm2d):
                nn.init.uniform_(module.running_var, 0.8, 1.2)
                nn.init.normal_(module.running_mean, std=0.02)
            if isinstance(module, nn.BatchNorm2d | nn.LayerNorm | nn.GroupNorm | nn.InstanceNorm3d):
                nn.init.uniform_(module.weight, 0.8, 1.2)
                nn.init.normal_(module.bias, std=0.02)
            if hasattr(module, "layer_scale"):
                # Training leaves some channels near their first value, which is 1e-6.
                nn.init.uniform_(module.layer_scale[1:], 0.1, 0.5)
        return network

    def inputs(self, batch: int) -> Tensor:
        """Noise of a different strength and colour for each, so that their outputs differ."""
        generator = torch.Generator().manual_seed(batch)
        channels = (self.shape[0], *[1] * (len(self.shape) - 1))
        noise, gain, tint = (
            torch.randn(batch, *shape, generator=generator)
            for shape in (self.shape, channels, channels)
        )
        return noise * (1 + gain / 4) + tint / 2


def export(network: nn.Module, x: Tensor) -> bytes:
    """As an ONNX file with a free batch size."""
    file = io.BytesIO()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # That this exporter is the older one.
        axes = {"input": {0: "batch"}}
        torch.onnx.export(
            network, (x,), file, input_names=["input"], dynamic_axes=axes, dynamo=False
        )
    return file.getvalue()


# The kernels and the passes were made with these in view.
MAIN = {
    "resnet50": Network(torchvision.models.resnet50),
    "mobilenet_v2": Network(torchvision.models.mobilenet_v2),
    "efficientnet_b0": Network(torchvision.models.efficientnet_b0),
    "convnext_tiny": Network(torchvision.models.convnext_tiny),
    "vit_small": Network(lambda: timm.create_model("vit_small_patch16_224")),
    "detector": Network(Detector, (3, 640, 640), 16),
    "unet3d": Network(UNet3d, (1, 96, 96, 96), 2),
    "vae_decoder": Network(vae_decoder, (4, 64, 64), 4),
}
# These were chosen before any of them was timed.
HELD_OUT = {
    "densenet121": Network(torchvision.models.densenet121),
    "regnet_y_1_6gf": Network(torchvision.models.regnet_y_1_6gf),
    "mobilevit_s": Network(lambda: timm.create_model("mobilevit_s"), (3, 256, 256)),
    "deeplab_v3": Network(deeplab, (3, 512, 512), 8),
    "segformer_b0": Network(segformer, (3, 512, 512), 8),
    "whisper_encoder": Network(whisper_encoder, (80, 3000), 8),
}
NETWORKS = MAIN | HELD_OUT
