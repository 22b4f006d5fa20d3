cc_library(
    name = "permute",
    srcs = ["permute.cc"],
    hdrs = ["permute.h"],
    visibility = ["//engine:__subpackages__"],
    deps = [
        "//engine/algorithms/operator_parts",
        "//engine/algorithms/parts",
    ],
)
