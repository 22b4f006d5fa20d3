cc_library(
    name = "depthwise",
    srcs = [
        "depthwise.cc",
        "packed.cc",
        "packed.h",
        "planar.cc",
        "planar.h",
        "rolling.cc",
        "rolling.h",
    ],
    hdrs = ["depthwise.h"],
    visibility = ["//engine/algorithms:__subpackages__"],
    deps = [
        "//engine/algorithms:algorithm",
        "//engine/algorithms/parts",
        "@deps//:absl",
    ],
)
