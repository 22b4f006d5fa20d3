# The Open Inference Protocol (KServe v2), over the same handlers as convd's own.

package(default_visibility = [
    "//server:__subpackages__",
    "//tests/fuzz:__pkg__",
])

cc_library(
    name = "model_types",
    srcs = ["model_types.cc"],
    hdrs = ["model_types.h"],
    deps = [
        "//common:descriptors",
        "//graph",
    ],
)

cc_library(
    name = "messages",
    srcs = ["messages.cc"],
    hdrs = ["messages.h"],
    copts = ["-O1"],
    deps = [
        ":model_types",
        "//common:descriptors",
        "//common:status_macros",
        "//graph/proto",
        "//proto:api",
        "//proto:inference",
        "@deps//:absl",
    ],
)

cc_library(
    name = "service",
    srcs = ["service.cc"],
    hdrs = ["service.h"],
    copts = ["-O1"],
    deps = [
        ":messages",
        "//proto:inference_service",
        "//server:version",
        "//server/models",
        "//server/rpc:grpc_call",
        "//server/run",
    ],
)
