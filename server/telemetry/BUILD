# Logs, metrics and probes.

package(default_visibility = [
    "//server:__subpackages__",
    "//tests/fuzz:__pkg__",
    "//tests/server:__pkg__",
])

cc_library(
    name = "telemetry",
    srcs = [
        "logging.cc",
        "metrics.cc",
    ],
    hdrs = [
        "logging.h",
        "metrics.h",
    ],
    deps = [
        "@deps//:absl",
        "@deps//:json",
        "@deps//:prometheus",
        "@deps//:spdlog",
    ],
)

cc_library(
    name = "monitor",
    srcs = [
        "http_server.cc",
        "monitor.cc",
    ],
    hdrs = [
        "http_server.h",
        "monitor.h",
    ],
    copts = ["-O1"],
    deps = [
        ":telemetry",
        "//server/base",
        "//server/run",
    ],
)
