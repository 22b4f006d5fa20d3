cc_library(
    name = "map",
    srcs = ["map.cc"],
    hdrs = ["map.h"],
    visibility = ["//engine:__subpackages__"],
    deps = ["//engine/algorithms/operator_parts"],
)
