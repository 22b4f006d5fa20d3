cc_library(
    name = "roi_align",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    visibility = ["//engine:__subpackages__"],
    deps = ["//engine/regions:builder"],
)
