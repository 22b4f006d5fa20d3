# What the server and the engine share: descriptors and shape arithmetic.

package(default_visibility = ["//visibility:public"])

cc_library(
    name = "status_macros",
    hdrs = ["status_macros.h"],
    deps = ["@deps//:absl"],
)

cc_library(
    name = "descriptors",
    srcs = [
        "activation.cc",
        "layer_rules.cc",
        "numbers.cc",
        "problem.cc",
        "tensor.cc",
    ],
    hdrs = [
        "activation.h",
        "data_type.h",
        "invalid.h",
        "layer.h",
        "layer_rules.h",
        "named.h",
        "numbers.h",
        "problem.h",
        "quote.h",
        "tensor.h",
        "value_limit.h",
    ],
    deps = [
        ":status_macros",
        "@deps//:absl",
    ],
)

cc_library(
    name = "sha256",
    srcs = ["sha256.cc"],
    hdrs = ["sha256.h"],
    deps = [
        "@deps//:absl",
        "@deps//:crypto",
    ],
)

cc_library(
    name = "read_file",
    srcs = ["read_file.cc"],
    hdrs = ["read_file.h"],
    deps = [
        ":status_macros",
        "//ipc:file_descriptor",
        "@deps//:absl",
    ],
)

cc_library(
    name = "scheduling",
    hdrs = ["scheduling.h"],
)

cc_library(
    name = "lru_map",
    hdrs = ["lru_map.h"],
)

cc_library(
    name = "mutex",
    hdrs = ["mutex.h"],
    deps = ["@deps//:absl"],
)

cc_library(
    name = "worker_pool",
    srcs = ["worker_pool.cc"],
    hdrs = ["worker_pool.h"],
    deps = [":mutex"],
)
