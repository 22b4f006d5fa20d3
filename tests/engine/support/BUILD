cc_library(
    name = "support",
    testonly = True,
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    visibility = ["//tests:__subpackages__"],
    deps = [
        "//common:descriptors",
        "//common:sha256",
        "//common:status_macros",
        "//engine/algorithms:list",
        "//engine/device:discovery",
        "//engine/planner",
        "//engine/runtime:executor",
        "@deps//:absl",
        "@deps//:gtest_main",
    ],
)
