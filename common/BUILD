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
        "batchable.cc",
        "infer.cc",
        "layer_rules.cc",
        "layer_rules.h",
        "operators.cc",
        "problem.cc",
        "shape_arithmetic.cc",
        "size.cc",
        "tensor.cc",
        "validate.cc",
        "values.cc",
    ],
    hdrs = [
        "batchable.h",
        "infer.h",
        "invalid.h",
        "layer.h",
        "model.h",
        "operators.h",
        "problem.h",
        "size.h",
        "tensor.h",
        "validate.h",
        "values.h",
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
        "//common/wire:file_descriptor",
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
