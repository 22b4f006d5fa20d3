# The Open Inference Protocol over HTTP.

package(default_visibility = [
    "//server:__subpackages__",
    "//tests/fuzz:__pkg__",
])

cc_library(
    name = "bodies",
    srcs = [
        "json_reader.cc",
        "json_reader.h",
        "request_body.cc",
        "response_body.cc",
    ],
    hdrs = [
        "request_body.h",
        "response_body.h",
    ],
    deps = [
        "//pictures",
        "//server/inference:messages",
        "@deps//:json",
    ],
)

cc_library(
    name = "rest",
    srcs = [
        "rest_handlers.cc",
        "rest_server.cc",
        "routes.cc",
        "routes.h",
        "tls_contexts.cc",
        "tls_contexts.h",
        "upload.cc",
        "upload.h",
    ],
    hdrs = [
        "rest_handlers.h",
        "rest_server.h",
    ],
    copts = ["-O1"],
    deps = [
        ":bodies",
        "//server/inference:handlers",
        "//server/rpc",
        "//server/telemetry:http_server",
    ],
)
