cc_library(
    name = "recurrence",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    visibility = ["//engine:__subpackages__"],
    deps = ["//engine/regions:builder"],
)
