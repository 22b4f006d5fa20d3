# Flags and small tools that every part of the server uses.

package(default_visibility = [
    "//server:__subpackages__",
    "//tests/fuzz:__pkg__",
    "//tests/server:__pkg__",
])

cc_library(
    name = "options",
    hdrs = [
        "options.h",
    ],
    deps = [
        "@deps//:absl",
    ],
)

cc_library(
    name = "base",
    srcs = [
        "address.cc",
        "text_file.cc",
        "token_file.cc",
    ],
    hdrs = [
        "address.h",
        "event.h",
        "seconds.h",
        "text_file.h",
        "token_file.h",
    ],
    deps = [
        ":options",
        "//common:descriptors",
        "//common:mutex",
        "//common:read_file",
        "//common:scheduling",
        "//common:sha256",
        "//common:status_macros",
        "//graph/proto:tensors",
        "//ipc",
        "//proto:api",
        "//proto:ipc",
        "@deps//:absl",
        "@deps//:crypto",
        "@deps//:spdlog",
    ],
)
