cc_library(
    name = "scalar",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    visibility = ["//engine:__subpackages__"],
    deps = ["//engine/regions:builder"],
)
