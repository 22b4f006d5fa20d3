cc_library(
    name = "gather",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    visibility = ["//engine:__subpackages__"],
    deps = [
        "//engine/algorithms/sort",
        "//engine/regions:builder",
    ],
)
