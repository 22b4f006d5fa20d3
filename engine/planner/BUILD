cc_library(
    name = "planner",
    srcs = [
        "blocklist.cc",
        "operator_partition.cc",
        "operator_partition.h",
        "partition.cc",
        "planner.cc",
    ],
    hdrs = [
        "blocklist.h",
        "partition.h",
        "planner.h",
    ],
    visibility = [
        "//bench:__pkg__",
        "//engine/runtime:__pkg__",
        "//engine/tuning:__pkg__",
        "//tests/engine:__subpackages__",
        "//tests/fuzz:__pkg__",
    ],
    deps = [
        "//common:descriptors",
        "//common:mutex",
        "//common:status_macros",
        "//engine/algorithms:algorithm",
        "//engine/algorithms:workload",
        "//engine/device:device_info",
        "//engine/plan",
        "//engine/source",
        "@deps//:absl",
    ],
)
