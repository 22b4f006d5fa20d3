cc_library(
    name = "operator_parts",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    visibility = ["//engine:__subpackages__"],
    deps = [
        "//engine/algorithms:algorithm",
        "//engine/algorithms:workload",
        "//engine/algorithms/parts",
    ],
)
