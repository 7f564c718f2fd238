"""Small PyTorch models with the layers of a CNN and of a language model."""

import torch
from torch import nn
from torch.nn import functional


class InvertedResidual(nn.Module):
    def __init__(self, channels):
        super().__init__()
        self.expand = nn.Conv2d(channels, 24, 1)
        self.depthwise = nn.Conv2d(24, 24, 3, padding=1, groups=24)
        self.gate = nn.Conv2d(24, 24, 1)
        self.project = nn.Conv2d(24, channels, 1)

    def forward(self, x):
        y = functional.hardswish(self.expand(x))
        y = functional.relu(self.depthwise(y), inplace=True)
        y = y * torch.sigmoid(self.gate(y.mean((2, 3), keepdim=True)))
        return x + self.project(y)


class ConvNet(nn.Module):
    def __init__(self):
        super().__init__()
        self.stem = nn.Conv2d(3, 8, 3, stride=2, padding=1)
        self.norm = nn.BatchNorm2d(8)
        self.block = InvertedResidual(8)
        self.upsample = nn.ConvTranspose2d(8, 4, 2, stride=2)
        self.head = nn.Linear(12 * 2 * 2, 10)
        self.norm.running_mean.normal_()
        self.norm.running_var.uniform_(0.5, 2)

    def forward(self, image):
        x = self.block(functional.max_pool2d(self.norm(self.stem(image)), 2, stride=2))
        resized = functional.interpolate(x, scale_factor=2, mode="bilinear")
        x = functional.avg_pool2d(torch.cat([resized, self.upsample(x)], 1), 4)
        return self.head(x.flatten(1)).softmax(-1)

    @staticmethod
    def make_input():
        return torch.randn(1, 3, 16, 16)


class DecoderLayer(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.attention_norm = nn.LayerNorm(width)
        self.qkv = nn.Linear(width, 3 * width)
        # coremltools' conversion rescales this epsilon, so it must be negligible.
        self.feed_forward_norm = nn.RMSNorm(width, eps=1e-12)
        self.up = nn.Linear(width, 2 * width)
        self.down = nn.Linear(2 * width, width, bias=False)

    def forward(self, x):
        batch, length, width = x.shape
        heads = self.qkv(self.attention_norm(x)).view(batch, length, 6, -1).transpose(1, 2)
        attended = functional.scaled_dot_product_attention(*heads.chunk(3, 1), is_causal=True)
        x = x + attended.transpose(1, 2).reshape(batch, length, width)
        return x + 0.5 * self.down(functional.gelu(self.up(self.feed_forward_norm(x))))


class Transformer(nn.Module):
    def __init__(self):
        super().__init__()
        self.tokens = nn.Embedding(40, 16)
        self.positions = nn.Embedding(12, 16)
        self.layers = nn.Sequential(DecoderLayer(16), DecoderLayer(16))
        self.head = nn.Linear(16, 40)

    def forward(self, ids):
        x = self.tokens(ids) + self.positions(torch.arange(ids.shape[1], device=ids.device))
        return self.head(self.layers(x)).log_softmax(-1)

    @staticmethod
    def make_input():
        return torch.randint(40, (1, 7), dtype=torch.int32)


def make_network(network_type, dtype=torch.float32):
    """Returns a seeded model in evaluation mode, and its input."""
    torch.manual_seed(0)
    network, x = network_type().eval(), network_type.make_input()
    return network.to(dtype), x.to(dtype) if x.is_floating_point() else x
