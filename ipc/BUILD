package(default_visibility = [
    "//engine/process:__pkg__",
    "//server:__subpackages__",
    "//tests/fuzz:__pkg__",
    "//tests/server:__pkg__",
])

cc_library(
    name = "ipc",
    srcs = [
        "channel.cc",
        "shared_memory.cc",
        "spawn.cc",
    ],
    hdrs = [
        "channel.h",
        "shared_memory.h",
        "spawn.h",
    ],
    deps = [
        ":file_descriptor",
        ":unix_socket",
        "//common:mutex",
        "//common:scheduling",
        "//common:status_macros",
        "//proto:ipc",
        "@deps//:absl",
    ],
)

cc_library(
    name = "model_manifest",
    srcs = ["model_manifest.cc"],
    hdrs = ["model_manifest.h"],
    deps = [
        ":ipc",
        "//graph/proto",
    ],
)

cc_library(
    name = "unix_socket",
    srcs = ["unix_socket.cc"],
    hdrs = ["unix_socket.h"],
    visibility = ["//client/cpp:__pkg__"],
    deps = [":file_descriptor"],
)

cc_library(
    name = "file_descriptor",
    hdrs = ["file_descriptor.h"],
    visibility = [
        "//bench/serving:__pkg__",
        "//common:__pkg__",
        "//engine/runtime:__pkg__",
    ],
)
