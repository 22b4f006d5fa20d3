# Between graphs and the API's messages, in which they travel and are stored.
cc_library(
    name = "tensors",
    srcs = ["tensors.cc"],
    hdrs = ["tensors.h"],
    visibility = ["//visibility:public"],
    deps = [
        "//common:descriptors",
        "//common:status_macros",
        "//proto:api",
    ],
)

cc_library(
    name = "proto",
    srcs = [
        "constants.cc",
        "reader.cc",
        "writer.cc",
    ],
    hdrs = [
        "constants.h",
        "reader.h",
        "writer.h",
    ],
    visibility = ["//visibility:public"],
    deps = [
        ":tensors",
        "//graph",
        "//proto:api",
    ],
)
