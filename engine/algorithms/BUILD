# Algorithms know nothing of drivers, caches or protobuf.

package(default_visibility = [
    "//bench:__pkg__",
    "//engine:__subpackages__",
    "//tests/engine:__subpackages__",
    "//tests/fuzz:__pkg__",
])

cc_library(
    name = "algorithm",
    hdrs = ["algorithm.h"],
    deps = [
        "//common:descriptors",
        "//engine/device:device_info",
        "//engine/plan",
        "@deps//:absl",
    ],
)

cc_library(
    name = "list",
    srcs = ["list.cc"],
    deps = [
        ":algorithm",
        "//engine/algorithms/accumulate",
        "//engine/algorithms/attention",
        "//engine/algorithms/banded",
        "//engine/algorithms/concat",
        "//engine/algorithms/depthwise",
        "//engine/algorithms/direct",
        "//engine/algorithms/fft",
        "//engine/algorithms/filter",
        "//engine/algorithms/gather",
        "//engine/algorithms/gemm",
        "//engine/algorithms/gemv",
        "//engine/algorithms/grid_sample",
        "//engine/algorithms/map",
        "//engine/algorithms/matmul",
        "//engine/algorithms/norm",
        "//engine/algorithms/permute",
        "//engine/algorithms/pool",
        "//engine/algorithms/recurrence",
        "//engine/algorithms/reduce",
        "//engine/algorithms/resample",
        "//engine/algorithms/roi_align",
        "//engine/algorithms/scalar",
        "//engine/algorithms/sort",
        "//engine/algorithms/squeeze_excite",
        "//engine/algorithms/suppress_boxes",
        "//engine/algorithms/tensor_core",
        "//engine/algorithms/winograd",
    ],
)

cc_library(
    name = "workload",
    hdrs = ["workload.h"],
    deps = [
        "//engine/plan",
        "//graph",
    ],
)
