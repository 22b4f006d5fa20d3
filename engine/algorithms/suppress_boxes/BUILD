cc_library(
    name = "suppress_boxes",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    visibility = ["//engine:__subpackages__"],
    deps = ["//engine/regions:builder"],
)
