load("//tools/bazel:proto.bzl", "cc_messages", "cc_services")

API = [
    "convd/v1/model.proto",
    "convd/v1/service.proto",
]

cc_messages(
    name = "api",
    srcs = API,
    visibility = [
        "//client/cpp:__pkg__",
        "//graph:__subpackages__",
        "//server:__subpackages__",
        "//tests:__subpackages__",
    ],
)

cc_services(
    name = "service",
    srcs = ["convd/v1/service.proto"],
    # Forwarding code, which is slow to optimise and gains nothing from it.
    copts = ["-O1"],
    imports = ["convd/v1/model.proto"],
    visibility = [
        "//bench/serving:__pkg__",
        "//server:__subpackages__",
    ],
    deps = [":api"],
)

cc_messages(
    name = "local",
    srcs = ["convd/v1/local.proto"],
    imports = API,
    visibility = [
        "//client/cpp:__pkg__",
        "//server/local:__pkg__",
    ],
    deps = [":api"],
)

cc_messages(
    name = "ipc",
    srcs = ["convd/ipc/v1/ipc.proto"],
    imports = API,
    visibility = [
        "//engine/process:__pkg__",
        "//ipc:__pkg__",
        "//server:__subpackages__",
    ],
    deps = [":api"],
)

cc_messages(
    name = "store",
    srcs = ["convd/store/v1/store.proto"],
    imports = API,
    visibility = ["//server:__subpackages__"],
    deps = [":api"],
)

# No code refers to it: it only registers descriptors, for reflection.
cc_messages(
    name = "health",
    srcs = ["grpc/health/v1/health.proto"],
    copts = ["-O1"],
    visibility = ["//server:__pkg__"],
    alwayslink = True,
)

cc_messages(
    name = "inference",
    srcs = [
        "inference/inference.proto",
        "inference/model_config.proto",
    ],
    copts = ["-O1"],
    visibility = [
        "//server:__subpackages__",
        "//tests/fuzz:__pkg__",
    ],
)

cc_services(
    name = "inference_service",
    srcs = ["inference/inference.proto"],
    copts = ["-O1"],
    imports = ["inference/model_config.proto"],
    visibility = ["//server/inference:__pkg__"],
    deps = [":inference"],
)
