# Starts the engine processes, watches them, and carries calls to them.

package(default_visibility = [
    "//server:__subpackages__",
    "//tests/fuzz:__pkg__",
    "//tests/server:__pkg__",
])

cc_library(
    name = "suspects",
    srcs = [
        "suspects.cc",
    ],
    hdrs = [
        "suspects.h",
    ],
    deps = [
        "@deps//:absl",
    ],
)

cc_library(
    name = "engines",
    srcs = [
        "engine_process.cc",
        "engines.cc",
        "stuck_engines.cc",
        "supervisor.cc",
        "watchdog.cc",
    ],
    hdrs = [
        "engine_call.h",
        "engine_process.h",
        "engines.h",
        "stuck_engines.h",
        "supervisor.h",
        "watchdog.h",
    ],
    deps = [
        ":suspects",
        "//server/base",
        "//server/memory:regions",
        "//server/models",
    ],
)
