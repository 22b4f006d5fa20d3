cc_library(
    name = "grid_sample",
    srcs = ["grid_sample.cc"],
    hdrs = ["grid_sample.h"],
    visibility = ["//engine:__subpackages__"],
    deps = ["//engine/regions:builder"],
)
