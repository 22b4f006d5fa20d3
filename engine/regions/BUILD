# Covers a graph with regions, for one input shape. The planner plans each.

package(default_visibility = [
    "//bench:__pkg__",
    "//engine:__subpackages__",
    "//tests:__subpackages__",
])

cc_library(
    name = "builder",
    srcs = [
        "builder.cc",
        "lazy_tensor.cc",
        "placement.cc",
    ],
    hdrs = [
        "builder.h",
        "lazy_tensor.h",
        "placement.h",
        "region.h",
    ],
    deps = ["//engine/algorithms/map"],
)

cc_library(
    name = "regions",
    srcs = [
        "cover.cc",
        "elementwise.cc",
        "empty.cc",
        "layer.cc",
        "lowerings.cc",
        "lowerings.h",
        "precompute.cc",
        "precompute.h",
        "reshapes.cc",
        "reshapes.h",
        "views.cc",
    ],
    hdrs = ["cover.h"],
    deps = [
        ":builder",
        "//engine/algorithms:list",
    ],
)
