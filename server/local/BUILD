# Runs for clients on the server's own host, with their tensors in shared memory.

package(default_visibility = [
    "//server:__subpackages__",
    "//tests/server:__pkg__",
])

cc_library(
    name = "reply_writer",
    srcs = ["reply_writer.cc"],
    hdrs = ["reply_writer.h"],
    deps = [
        "//common:mutex",
        "//ipc",
        "//proto:local",
    ],
)

cc_library(
    name = "local",
    srcs = [
        "local_connection.cc",
        "local_service.cc",
    ],
    hdrs = [
        "local_connection.h",
        "local_service.h",
    ],
    deps = [
        ":reply_writer",
        "//proto:local",
        "//server/base",
        "//server/memory:client_regions",
        "//server/run",
        "//server/telemetry",
    ],
)
