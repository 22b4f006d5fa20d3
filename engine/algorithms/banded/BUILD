cc_library(
    name = "banded",
    srcs = ["banded.cc"],
    hdrs = ["banded.h"],
    visibility = ["//engine:__subpackages__"],
    deps = ["//engine/regions:builder"],
)
