exports_files(
    ["layers.csv"],
    visibility = ["//tests/engine:__pkg__"],
)

cc_binary(
    name = "sweep",
    srcs = ["sweep.cc"],
    copts = ["-O1"],
    deps = [
        "//engine/algorithms:list",
        "//engine/device:discovery",
        "//engine/planner",
        "//engine/runtime:checker",
        "//engine/runtime:tuner",
        "@deps//:absl",
        "@deps//:cli11",
    ],
)
