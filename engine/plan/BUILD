# Plans as data. Knows nothing of drivers or of any one algorithm.

cc_library(
    name = "plan",
    srcs = [
        "box.cc",
        "direction.cc",
        "dispatch.cc",
        "memory.cc",
        "piece.cc",
        "plan.cc",
        "verify.cc",
        "view.cc",
    ],
    hdrs = [
        "box.h",
        "direction.h",
        "dispatch.h",
        "memory.h",
        "piece.h",
        "plan.h",
        "verify.h",
        "view.h",
    ],
    visibility = [
        "//bench:__pkg__",
        "//engine:__subpackages__",
        "//tests/engine:__subpackages__",
    ],
    deps = [
        "//common:descriptors",
        "//common:status_macros",
        "//engine/device:device_info",
        "@deps//:absl",
    ],
)
