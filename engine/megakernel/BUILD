# Joins the steps of a plan into one launch. Knows nothing of drivers or of any
# one algorithm.

cc_library(
    name = "megakernel",
    srcs = [
        "link.cc",
        "megakernel.cc",
        "ptx_block.cc",
    ],
    hdrs = [
        "link.h",
        "megakernel.h",
        "ptx_block.h",
    ],
    visibility = [
        "//engine/runtime:__pkg__",
        "//tests/engine:__subpackages__",
    ],
    deps = [
        "//common:status_macros",
        "//engine/device:device_info",
        "//engine/plan",
        "//engine/source",
        "@deps//:absl",
    ],
)
