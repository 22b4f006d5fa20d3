# Subcommands that are clients of a running server.

cc_library(
    name = "cli",
    srcs = [
        "commands.cc",
        "npy.cc",
        "npy.h",
        "remote.cc",
        "remote.h",
        "requests.cc",
        "trace.cc",
        "trace.h",
        "tune.cc",
    ],
    hdrs = [
        "commands.h",
        "requests.h",
        "tune.h",
    ],
    copts = ["-O1"],
    visibility = ["//server:__pkg__"],
    deps = [
        "//client/cpp:client",
        "//graph/proto",
        "//server/base",
        "//server/inference:model_types",
    ],
)

cc_library(
    name = "check",
    srcs = ["check.cc"],
    hdrs = ["check.h"],
    copts = ["-O1"],
    visibility = ["//server:__pkg__"],
    deps = [
        "//graph/onnx",
        "//graph/proto",
        "//server/base",
        "//server/models",
    ],
)
