# Turns a graph into steps. It leaves the choice of each layer's plan to others.

cc_library(
    name = "graph",
    srcs = [
        "builder.cc",
        "builder.h",
        "link.cc",
        "lower.cc",
    ],
    hdrs = ["lower.h"],
    visibility = [
        "//engine/runtime:__pkg__",
        "//tests/engine:__subpackages__",
        "//tests/fuzz:__pkg__",
    ],
    deps = [
        "//common:descriptors",
        "//common:status_macros",
        "//engine/device:device_info",
        "//engine/ops",
        "//engine/plan",
        "@deps//:absl",
    ],
)
