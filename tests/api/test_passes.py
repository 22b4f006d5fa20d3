"""Passes change how a graph runs, and never what it gives."""

import re

import numpy as np
import pytest

from harness import FULL
from onnx_files import expected
from random_graphs import CHANNELS, random_network
from reference import normal

PASSES = [
    "float16",
    "fold_affine",
    "fold_constants",
    "free_batch",
    "fuse_activation",
    "fuse_integer_sum",
    "fuse_norms",
    "fuse_padding",
    "fuse_residual",
    "hoist_slices",
    "pad_selections",
    "raise_attention",
    "raise_gelu",
    "raise_norms",
    "raise_squeeze_excite",
    "raise_swish",
    "remove_empty_masks",
    "remove_nan_guards",
    "remove_unused",
    "shuffle_transposed",
    "shuffle_upsampled",
    "simplify_indexing",
    "simplify_reshapes",
    "sink_views",
]


def test_these_are_all_the_passes(convd):
    refusal = convd("serve", "--skip-pass=novel")
    assert re.search(r"\{(.*)\}", refusal.stderr)[1].split(",") == PASSES


@pytest.mark.parametrize("skipped", [None, *PASSES])
def test_random_graphs_agree_with_onnx_runtime(start, client, skipped):
    other = start(f"--skip-pass={skipped}").client if skipped else client
    changed = 0
    for seed in range(400 if FULL else 40):
        file, x = random_network(seed), normal(2, CHANNELS, 5, 6)
        float16 = skipped == "float16" or seed % 4 == 0
        model = other.load_onnx(file, float16=float16)
        tolerance = 1e-2 if float16 and skipped != "float16" else 2e-5
        for y, wanted in zip(model.run(x).values(), expected(file, x), strict=True):
            limit = tolerance * np.abs(wanted).max()
            np.testing.assert_allclose(
                y, wanted, rtol=0, atol=limit, err_msg=str(seed), strict=True
            )
        usual = client.load_onnx(file, float16=float16)
        assert model.id == usual.id
        changed += len(model.explain(x.shape).nodes) != len(usual.explain(x.shape).nodes)
    # These graphs have a free batch, few channels, no quantized layer and no indexing, and the
    # importer leaves no node unused.
    idle = (None, "free_batch", "fuse_integer_sum", "remove_unused")
    idle += ("pad_selections", "remove_empty_masks", "simplify_indexing")
    idle += ("hoist_slices", "shuffle_upsampled")
    assert (changed > 0) == (skipped not in idle)
