cc_library(
    name = "operator_parts",
    srcs = ["operator_kernel.cc"],
    hdrs = ["operator_kernel.h"],
    visibility = ["//engine:__subpackages__"],
    deps = [
        "//engine/algorithms:algorithm",
        "//engine/algorithms:workload",
    ],
)
