cc_library(
    name = "attention",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    visibility = ["//engine:__subpackages__"],
    deps = [
        "//engine/algorithms/matmul",
        "//engine/algorithms/norm",
    ],
)
