cc_library(
    name = "matmul",
    srcs = ["matmul.cc"],
    hdrs = ["matmul.h"],
    visibility = ["//engine:__subpackages__"],
    deps = [
        "//engine/algorithms/parts",
        "//engine/regions:builder",
    ],
)
