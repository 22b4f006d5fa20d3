# The Open Inference Protocol (KServe v2), over the same handlers as convd's own.

package(default_visibility = [
    "//server:__subpackages__",
    "//tests/fuzz:__pkg__",
])

cc_library(
    name = "datatypes",
    hdrs = ["datatypes.h"],
    deps = ["//common:descriptors"],
)

cc_library(
    name = "messages",
    srcs = [
        "byte_strings.cc",
        "classification.cc",
        "messages.cc",
    ],
    hdrs = [
        "byte_strings.h",
        "classification.h",
        "messages.h",
    ],
    copts = ["-O1"],
    deps = [
        ":datatypes",
        "//proto:inference",
        "//server/models:interface",
    ],
)

cc_library(
    name = "handlers",
    srcs = [
        "descriptions.cc",
        "descriptions.h",
        "inference_handlers.cc",
    ],
    hdrs = ["inference_handlers.h"],
    copts = ["-O1"],
    deps = [
        ":messages",
        "//server:version",
        "//server/repository",
        "//server/run:picture_reader",
    ],
)

cc_library(
    name = "service",
    srcs = ["service.cc"],
    hdrs = ["service.h"],
    copts = ["-O1"],
    deps = [
        ":handlers",
        "//proto:inference_service",
        "//server/rpc",
    ],
)
