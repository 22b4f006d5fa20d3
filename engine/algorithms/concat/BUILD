cc_library(
    name = "concat",
    srcs = ["concat.cc"],
    hdrs = ["concat.h"],
    visibility = ["//engine:__subpackages__"],
    deps = ["//engine/regions:builder"],
)
