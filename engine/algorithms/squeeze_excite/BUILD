cc_library(
    name = "squeeze_excite",
    srcs = ["squeeze_excite.cc"],
    hdrs = ["squeeze_excite.h"],
    visibility = ["//engine:__subpackages__"],
    deps = ["//engine/algorithms/norm"],
)
