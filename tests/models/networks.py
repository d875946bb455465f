"""The networks under test, as a user would write them, and their export to ONNX."""

import math

import torch
from torch import nn
from torch.nn import functional


class Mlp(nn.Sequential):
    def __init__(self):
        super().__init__(
            nn.Flatten(),
            nn.Linear(144, 96),
            nn.ReLU(),
            nn.Linear(96, 64),
            nn.Tanh(),
            nn.Linear(64, 10),
            nn.LogSoftmax(dim=1),
        )


def convolution(inputs, outputs, window, stride=1):
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, window, stride, window // 2, bias=False),
        nn.BatchNorm2d(outputs),
    )


class ResidualBlock(nn.Module):
    def __init__(self, inputs, outputs, stride):
        super().__init__()
        self.first = convolution(inputs, outputs, 3, stride)
        self.second = convolution(outputs, outputs, 3)
        self.shortcut = nn.Identity() if stride == 1 else convolution(inputs, outputs, 1, stride)

    def forward(self, x):
        return torch.relu(self.second(torch.relu(self.first(x))) + self.shortcut(x))


class ResidualNetwork(nn.Sequential):
    def __init__(self, widths=(16, 32), stem=3, classes=10):
        super().__init__(
            convolution(3, widths[0], stem, stem // 3),
            nn.ReLU(),
            nn.MaxPool2d(3, 2, 1),
            *(
                ResidualBlock(inputs, outputs, outputs // inputs)
                for inputs, outputs in zip((widths[0], *widths), widths, strict=False)
            ),
            nn.AdaptiveAvgPool2d(1),
            nn.Flatten(),
            nn.Linear(widths[-1], classes),
        )


class TransformerBlock(nn.Module):
    """Causal self-attention and a feed-forward layer, each after a layer norm."""

    def __init__(self, width=64, heads=4):
        super().__init__()
        self.heads = heads
        self.attention_norm = nn.LayerNorm(width)
        self.qkv = nn.Linear(width, 3 * width)
        self.projection = nn.Linear(width, width)
        self.feed_norm = nn.LayerNorm(width)
        self.feed = nn.Sequential(
            nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width)
        )

    def forward(self, x):
        batch, length, width = x.shape
        q, k, v = (
            part.view(batch, length, self.heads, -1).transpose(1, 2)
            for part in self.qkv(self.attention_norm(x)).split(width, dim=2)
        )
        scores = q @ k.transpose(-2, -1) / math.sqrt(width // self.heads)
        position = torch.arange(length)
        scores = scores.masked_fill(position[None, :] > position[:, None], -math.inf)
        mixed = (
            (functional.softmax(scores, dim=-1) @ v).transpose(1, 2).reshape(batch, length, width)
        )
        x = x + self.projection(mixed)
        return x + self.feed(self.feed_norm(x))


def encoder(layers, width, heads):
    return nn.Sequential(
        *(
            nn.TransformerEncoderLayer(width, heads, 4 * width, activation="gelu", batch_first=True)
            for _ in range(layers)
        )
    )


def resnet18():
    return ResidualNetwork((64, 64, 128, 128, 256, 256, 512, 512), stem=7, classes=1000)


# Each network, and the shape of its input. The last two are too large for the tests.
NETWORKS = {
    "mlp": (Mlp, (16, 1, 12, 12)),
    "cnn": (ResidualNetwork, (2, 3, 16, 16)),
    "transformer": (TransformerBlock, (2, 32, 64)),
    "encoder_layer": (lambda: encoder(1, 64, 4), (2, 32, 64)),
    "resnet18": (resnet18, (1, 3, 224, 224)),
    "encoder12": (lambda: encoder(12, 768, 12), (1, 32, 768)),
}


def make(name):
    """The network in inference mode, and an input for it."""
    torch.manual_seed(0)
    build, shape = NETWORKS[name]
    network = build().eval()
    # A new norm scales by 1 and shifts by 0, which would hide a kernel that forgot to.
    for module in network.modules():
        if isinstance(module, nn.BatchNorm2d | nn.LayerNorm):
            nn.init.uniform_(module.weight, 0.5, 1.5)
            nn.init.uniform_(module.bias, -0.5, 0.5)
        if isinstance(module, nn.BatchNorm2d):
            nn.init.uniform_(module.running_var, 0.5, 1.5)
            nn.init.uniform_(module.running_mean, -0.5, 0.5)
    return network, torch.randn(shape)


def export(network, x, path, *, torchscript=False, dynamic_batch=False, **options):
    if dynamic_batch and torchscript:
        options["dynamic_axes"] = {"x": {0: "batch"}, "y": {0: "batch"}}
    elif dynamic_batch:
        options["dynamic_shapes"] = ({0: "batch"},)
    torch.onnx.export(
        network,
        (x,),
        path,
        input_names=["x"],
        output_names=["y"],
        dynamo=not torchscript,
        verbose=False,
        **options,
    )
