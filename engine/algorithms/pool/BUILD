cc_library(
    name = "pool",
    srcs = ["pool.cc"],
    hdrs = ["pool.h"],
    visibility = ["//engine:__subpackages__"],
    deps = ["//engine/algorithms/reduce"],
)
