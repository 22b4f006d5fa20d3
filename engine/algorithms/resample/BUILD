cc_library(
    name = "resample",
    srcs = ["resample.cc"],
    hdrs = ["resample.h"],
    visibility = ["//engine:__subpackages__"],
    deps = ["//engine/regions:builder"],
)
