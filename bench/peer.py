"""Times cuDNN, through PyTorch, at its best."""

import statistics
from collections.abc import Callable
from functools import partial

import torch

from bench.case import Case

CALLS_IN_GRAPH = 10
REPLAYS = 9
# cuDNN promises no accuracy. This only shows that it computed the same thing.
SAME_RESULT = 1e-2


def _milliseconds(call: Callable[[], object]) -> float:
    start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    start.record()
    call()
    end.record()
    end.synchronize()
    return float(start.elapsed_time(end))


def replayed_us(call: Callable[[], torch.Tensor]) -> float:
    calls = max(1, min(CALLS_IN_GRAPH, int(10 / _milliseconds(call))))
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.stream(torch.cuda.Stream()):
        graph.capture_begin()
        for _ in range(calls):
            call()
        graph.capture_end()
    graph.replay()
    return statistics.median(_milliseconds(graph.replay) for _ in range(REPLAYS)) * 1000 / calls


def peer_us(case: Case, reference: torch.Tensor, tf32: bool = False) -> float:
    """With bias and ReLU, autotuned: the best of both layouts, fused or not."""
    torch.backends.cudnn.benchmark = True
    torch.backends.cudnn.allow_tf32 = tf32
    layer = case.layer
    x, w, b = case.tensors()
    times = []
    for layout in (torch.contiguous_format, torch.channels_last):
        x, w = x.contiguous(memory_format=layout), w.contiguous(memory_format=layout)
        calls = [partial(case.convolve, x, w, b)]
        if layer.family != "large":  # There, autotuning the fused form takes minutes.
            geometry = ([layer.stride] * 2, layer.padding, [layer.dilation] * 2, layer.groups)
            calls.append(partial(torch.cudnn_convolution_relu, x, w, b, *geometry))
        for call in calls:
            error = case.error(call(), reference)
            if not error <= SAME_RESULT:
                raise RuntimeError(f"cuDNN errs by {error} on {case}")
            times.append(replayed_us(call))
    return min(times)
