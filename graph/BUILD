# The graph and its operators. It knows nothing of devices or protobuf.

cc_library(
    name = "graph",
    srcs = glob([
        "*.cc",
        "ops/*.cc",
    ]),
    hdrs = glob([
        "*.h",
        "ops/*.h",
    ]),
    visibility = ["//visibility:public"],
    deps = [
        "//common:descriptors",
        "//common:status_macros",
        "@deps//:absl",
    ],
)
