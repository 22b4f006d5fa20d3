# Subcommands that are clients of a running server.

cc_library(
    name = "cli",
    srcs = [
        "commands.cc",
        "convolve.cc",
        "image_files.cc",
        "image_files.h",
        "manage.cc",
        "npy.cc",
        "npy.h",
        "output.cc",
        "output.h",
        "remote.cc",
        "remote.h",
        "run.cc",
        "status.cc",
        "trace.cc",
        "trace.h",
        "tune.cc",
    ],
    hdrs = [
        "commands.h",
        "convolve.h",
        "manage.h",
        "run.h",
        "status.h",
        "tune.h",
    ],
    copts = ["-O1"],
    visibility = ["//server:__pkg__"],
    deps = [
        "//client/cpp:client",
        "//graph/onnx",
        "//graph/proto",
        "//pictures:png_writer",
        "//pictures:tiff",
        "//server/base",
        "//server/models:interface",
        "//server/repository:config",
        "//server/rest:bodies",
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
