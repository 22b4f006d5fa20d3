# What each RPC does, apart from gRPC itself, and the batcher.

package(default_visibility = [
    "//server:__subpackages__",
    "//tests/fuzz:__pkg__",
    "//tests/server:__pkg__",
])

cc_library(
    name = "signature",
    srcs = ["signature.cc"],
    hdrs = ["signature.h"],
    deps = [
        "//graph",
        "//server/base",
    ],
)

cc_library(
    name = "batcher",
    srcs = ["batcher.cc"],
    hdrs = ["batcher.h"],
    deps = [
        ":signature",
        "//server/engines:call",
        "//server/memory:limits",
        "//server/memory:regions",
        "//server/telemetry",
    ],
)

cc_library(
    name = "slabs",
    srcs = ["slabs.cc"],
    hdrs = ["slabs.h"],
    deps = [
        "//common:descriptors",
        "//proto:api",
    ],
)

cc_library(
    name = "run",
    srcs = [
        "convolution.cc",
        "convolve_handler.cc",
        "engine_handlers.cc",
        "first_half.cc",
        "model_handlers.cc",
        "outcome.cc",
        "run_handlers.cc",
        "run_inputs.cc",
        "run_inputs.h",
        "run_upload.cc",
    ],
    hdrs = [
        "call.h",
        "convolution.h",
        "convolve_handler.h",
        "counted_call.h",
        "engine_handlers.h",
        "first_half.h",
        "handlers.h",
        "model_handlers.h",
        "outcome.h",
        "run_handlers.h",
        "run_upload.h",
    ],
    deps = [
        ":batcher",
        ":signature",
        ":slabs",
        "//server/base",
        "//server/engines",
        "//server/memory:limits",
        "//server/memory:regions",
        "//server/models",
        "//server/telemetry",
    ],
)

cc_library(
    name = "resize_plan",
    srcs = ["resize_plan.cc"],
    hdrs = ["resize_plan.h"],
    deps = ["//server/models:interface"],
)

cc_library(
    name = "picture_reader",
    srcs = ["picture_reader.cc"],
    hdrs = ["picture_reader.h"],
    deps = [
        ":resize_plan",
        ":run",
        "//common:worker_pool",
        "//pictures",
    ],
)
