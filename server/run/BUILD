# What each RPC does, apart from gRPC itself, and the batcher.

package(default_visibility = [
    "//server:__subpackages__",
    "//tests/fuzz:__pkg__",
    "//tests/server:__pkg__",
])

cc_library(
    name = "run",
    srcs = [
        "batcher.cc",
        "model_handlers.cc",
        "run_handlers.cc",
        "run_upload.cc",
        "signature.cc",
    ],
    hdrs = [
        "batcher.h",
        "call.h",
        "handlers.h",
        "model_handlers.h",
        "run_handlers.h",
        "run_upload.h",
        "signature.h",
    ],
    deps = [
        "//server/base",
        "//server/engines",
        "//server/memory:limits",
        "//server/memory:regions",
        "//server/models",
        "//server/telemetry",
    ],
)
