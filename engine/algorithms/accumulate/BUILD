cc_library(
    name = "accumulate",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    visibility = ["//engine:__subpackages__"],
    deps = ["//engine/regions:builder"],
)
