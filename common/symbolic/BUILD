# What follows from the shapes that a model declares, before any request.

cc_library(
    name = "symbolic",
    srcs = [
        "extent.cc",
        "extent.h",
        "shapes.cc",
    ],
    hdrs = ["shapes.h"],
    # It runs once for a model, and is slow to optimise.
    copts = ["-O1"],
    visibility = ["//server:__subpackages__"],
    deps = [
        "//common:descriptors",
        "//common:status_macros",
        "@deps//:absl",
    ],
)
