# The folder of --models: Triton's layout and configuration, and reloading.

package(default_visibility = [
    "//server:__subpackages__",
    "//tests/fuzz:__pkg__",
])

cc_library(
    name = "config",
    srcs = [
        "config.cc",
        "configure.cc",
        "parameters.cc",
    ],
    hdrs = [
        "config.h",
        "configure.h",
        "parameters.h",
    ],
    copts = ["-O1"],
    deps = [
        "//proto:inference",
        "//server/inference:datatypes",
        "//server/models:interface",
    ],
)

cc_library(
    name = "repository",
    srcs = [
        "layout.cc",
        "loader.cc",
        "repository.cc",
    ],
    hdrs = [
        "layout.h",
        "loader.h",
        "repository.h",
        "until_admitted.h",
    ],
    copts = ["-O1"],
    deps = [
        ":config",
        "//server/memory:heap",
        "//server/models",
    ],
)

cc_library(
    name = "reloading",
    srcs = [
        "reloader.cc",
        "warm_up.cc",
    ],
    hdrs = [
        "reloader.h",
        "warm_up.h",
    ],
    copts = ["-O1"],
    deps = [
        ":repository",
        "//server/run:picture_reader",
    ],
)
