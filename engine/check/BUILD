# Problems whose answers the host knows, for checking what a driver makes of our
# kernels. Knows nothing of drivers or caches.

cc_library(
    name = "check",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    visibility = [
        "//engine/runtime:__pkg__",
        "//tests/engine:__subpackages__",
    ],
    deps = [
        "//common:descriptors",
        "//common:status_macros",
        "//engine/algorithms:workload",
        "//engine/device:device_info",
        "//engine/plan",
        "@deps//:absl",
    ],
)
