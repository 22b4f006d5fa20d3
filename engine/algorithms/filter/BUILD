cc_library(
    name = "filter",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    visibility = [
        "//engine:__subpackages__",
        "//tests/engine:__pkg__",
    ],
    deps = [
        "//engine/algorithms/fft",
        "//engine/regions:builder",
    ],
)
