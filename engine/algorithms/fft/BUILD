cc_library(
    name = "fft",
    srcs = [
        "fft.cc",
        "pass.cc",
        "product.cc",
        "product.h",
        "steps.cc",
        "steps.h",
        "sweep.cc",
        "sweep.h",
        "tiling.cc",
    ],
    hdrs = [
        "fft.h",
        "pass.h",
        "tiling.h",
    ],
    visibility = ["//engine/algorithms:__subpackages__"],
    deps = [
        "//common:status_macros",
        "//engine/algorithms:algorithm",
        "//engine/algorithms/parts",
        "//engine/algorithms/repair",
        "@deps//:absl",
    ],
)
