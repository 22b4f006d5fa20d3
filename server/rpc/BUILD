# The gRPC service, with TLS and tokens. It only forwards, so it is compiled with
# -O1: it is slow to optimise and gains nothing from it.

package(default_visibility = [
    "//server:__subpackages__",
    "//tests/fuzz:__pkg__",
    "//tests/server:__pkg__",
])

cc_library(
    name = "grpc_call",
    srcs = [
        "grpc_call.cc",
    ],
    hdrs = [
        "grpc_call.h",
    ],
    copts = ["-O1"],
    deps = [
        "//server/base",
        "//server/run",
        "//server/telemetry",
        "@deps//:grpc",
    ],
)

cc_library(
    name = "rpc",
    srcs = [
        "call_token.cc",
        "create_model.cc",
        "credentials.cc",
        "grpc_service.cc",
        "run_chunked.cc",
        "run_many.cc",
        "run_stream.cc",
        "stall_timer.cc",
        "tokens.cc",
    ],
    hdrs = [
        "call_token.h",
        "create_model.h",
        "credentials.h",
        "grpc_service.h",
        "ordered_stream.h",
        "run_chunked.h",
        "run_many.h",
        "run_stream.h",
        "stall_timer.h",
        "stream_reactor.h",
        "tokens.h",
        "upload_reactor.h",
    ],
    copts = ["-O1"],
    deps = [
        ":grpc_call",
        "//proto:service",
        "//server/base",
        "//server/local",
        "//server/memory:heap",
        "//server/run",
        "//server/telemetry",
    ],
)
