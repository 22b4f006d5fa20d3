cc_library(
    name = "source",
    srcs = ["source.cc"],
    hdrs = ["source.h"],
    visibility = [
        "//bench:__pkg__",
        "//engine/megakernel:__pkg__",
        "//engine/planner:__pkg__",
        "//engine/runtime:__pkg__",
        "//tests/engine:__subpackages__",
    ],
    deps = [
        "//engine/device:device_info",
        "//engine/plan",
        "//graph",
        "//shaders:embedded",
        "@deps//:absl",
    ],
)
