cc_library(
    name = "reduce",
    srcs = ["reduce.cc"],
    hdrs = ["reduce.h"],
    visibility = ["//engine:__subpackages__"],
    deps = [
        "//engine/algorithms/accumulate",
        "//engine/algorithms/sort",
        "//engine/regions:builder",
    ],
)
