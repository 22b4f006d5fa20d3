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
        "model_statistics.cc",
    ],
    hdrs = [
        "logging.h",
        "metrics.h",
        "model_statistics.h",
    ],
    deps = [
        "//common:mutex",
        "@deps//:absl",
        "@deps//:json",
        "@deps//:prometheus",
        "@deps//:spdlog",
    ],
)

cc_library(
    name = "http_server",
    srcs = ["http_server.cc"],
    hdrs = ["http_server.h"],
    copts = ["-O1"],
    deps = [
        "//server/base",
        "@deps//:httplib",
    ],
)

cc_library(
    name = "monitor",
    srcs = [
        "monitor.cc",
        "readings.cc",
        "readings.h",
    ],
    hdrs = ["monitor.h"],
    copts = ["-O1"],
    deps = [
        ":http_server",
        ":telemetry",
        "//server:version",
        "//server/base",
        "//server/repository",
        "//server/run",
    ],
)
