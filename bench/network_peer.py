"""PyTorch at its fastest on a whole network."""

import copy
from collections.abc import Callable
from functools import partial

import torch
import torch._inductor.config
from torch import Tensor, nn
from torch.fx.experimental.optimization import fuse
from torch.fx.proxy import TraceError

# The relative L2 error of the worst sample, against the next wider type.
TOLERANCE = {"float32": 1e-4, "float16": 2e-2}
LAYOUTS = {4: torch.channels_last, 5: torch.channels_last_3d}


def allow_tf32(allowed: bool) -> None:
    torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = allowed


def _with_batch_norm_folded(network: nn.Module) -> nn.Module:
    if any(isinstance(module, nn.BatchNorm2d) for module in network.modules()):
        try:
            return fuse(network)
        except (TraceError, TypeError, ValueError, RuntimeError):
            pass  # It cannot be traced. The compiler still folds its batch norms.
    return copy.deepcopy(network)


def _call(module: Callable[[Tensor], Tensor], x: Tensor, tf32: bool) -> Tensor:
    allow_tf32(tf32)
    return module(x)


def peer_calls(network: nn.Module, x: Tensor, dtype: str) -> dict[str, Callable[[], Tensor]]:
    """The network as it is and compiled, each called twice so that it is warm.

    In float32 there is a second pair, which may use TF32.
    """
    torch.backends.cudnn.benchmark = True
    torch._inductor.config.freezing = True
    layout = LAYOUTS.get(x.ndim, torch.preserve_format)
    where = {"device": "cuda", "dtype": getattr(torch, dtype)}
    module = _with_batch_norm_folded(network).to(**where)
    if x.ndim in LAYOUTS:
        module = module.to(memory_format=layout)
    resident = x.to(**where, memory_format=layout)
    compiled = torch.compile(module, dynamic=False)
    modes = {"": False} | ({" with TF32": True} if dtype == "float32" else {})
    calls = {
        who + mode: partial(_call, form, resident, tf32)
        for mode, tf32 in modes.items()
        for who, form in (("eager", module), ("compiled", compiled))
    }
    for call in 2 * list(calls.values()):
        call()
    torch.cuda.synchronize()
    return dict(calls)
