cc_library(
    name = "norm",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    visibility = ["//engine:__subpackages__"],
    deps = [
        "//engine/algorithms/parts",
        "//engine/algorithms/reduce",
    ],
)
