cc_library(
    name = "tensor_core",
    srcs = glob(
        [
            "*.cc",
            "*.h",
        ],
        exclude = ["tensor_core.h"],
    ),
    hdrs = ["tensor_core.h"],
    visibility = ["//engine/algorithms:__subpackages__"],
    deps = [
        "//engine/algorithms:algorithm",
        "//engine/algorithms/parts",
        "//engine/plan",
        "@deps//:absl",
    ],
)
