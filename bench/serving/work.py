"""The models that the benchmarks of the server and of its clients share."""

from dataclasses import dataclass
from typing import Any

import numpy as np

import convd

BATCHES = (1, 2, 4, 8, 16, 32)


@dataclass(frozen=True)
class Work:
    """One request, and what its reply must be close to."""

    model: convd.Model
    x: Any
    expected: Any
    tolerance: float


def layer_work(client: convd.Client, name: str | None = None) -> Work:
    """resnet50_56_3x3 in float32."""
    rng = np.random.default_rng(0)
    x = rng.standard_normal((1, 64, 56, 56), np.float32)
    w = rng.standard_normal((64, 64, 3, 3), np.float32)
    padded = np.pad(x[0].astype(np.float64), ((0, 0), (1, 1), (1, 1)))
    windows = np.lib.stride_tricks.sliding_window_view(padded, (3, 3), (1, 2))
    expected = np.tensordot(w, windows, ((1, 2, 3), (0, 3, 4))).clip(0)
    return Work(client.conv(w, padding=1, activation="relu", name=name), x, expected, 1e-5)


def build(name: str) -> Any:
    """The network of that name in torchvision."""
    import torchvision

    from bench.network_zoo import Network

    return Network(getattr(torchvision.models, name)).build()
