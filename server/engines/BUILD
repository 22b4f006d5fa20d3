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
    name = "call",
    hdrs = [
        "call_router.h",
        "engine_call.h",
    ],
    deps = [
        "//server/base",
        "//server/models:stored_model",
    ],
)

cc_library(
    name = "supervisor",
    srcs = [
        "engine_process.cc",
        "stuck_engines.cc",
        "supervisor.cc",
        "watchdog.cc",
    ],
    hdrs = [
        "engine_process.h",
        "stuck_engines.h",
        "supervisor.h",
        "watchdog.h",
    ],
    deps = [
        ":call",
        ":suspects",
        "//server/base",
        "//server/memory:regions",
    ],
)

cc_library(
    name = "engines",
    srcs = ["engines.cc"],
    hdrs = ["engines.h"],
    deps = [
        ":call",
        ":supervisor",
        "//server/base",
        "//server/models",
    ],
)
