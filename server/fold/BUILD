# Rewrites a graph once, when its model is created.

package(default_visibility = ["//server:__subpackages__"])

cc_library(
    name = "numbers",
    srcs = ["numbers.cc"],
    hdrs = ["numbers.h"],
    deps = ["//common:descriptors"],
)

cc_library(
    name = "fold",
    srcs = [
        "float16.cc",
        "float16.h",
        "fold.cc",
        "weights.h",
    ],
    hdrs = ["fold.h"],
    # Its time goes to :numbers, and it is slow to optimise.
    copts = ["-O1"],
    deps = [
        ":numbers",
        "//common:descriptors",
        "//common:status_macros",
        "//common/wire:descriptors",
        "//proto:api",
        "@deps//:absl",
    ],
)
