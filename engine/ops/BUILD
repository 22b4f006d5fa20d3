# The kernels of the operators that are not layers, as dispatches.

cc_library(
    name = "ops",
    srcs = [
        "kernels.cc",
        "view.cc",
    ],
    hdrs = [
        "kernels.h",
        "view.h",
    ],
    visibility = [
        "//engine/check:__pkg__",
        "//engine/graph:__pkg__",
        "//engine/runtime:__pkg__",
    ],
    deps = [
        "//common:descriptors",
        "//common:status_macros",
        "//engine/device:device_info",
        "//engine/plan",
        "@deps//:absl",
    ],
)
