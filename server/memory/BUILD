# Limits on what requests may hold, and the memory that engines share.

package(default_visibility = [
    "//server:__subpackages__",
    "//tests/fuzz:__pkg__",
    "//tests/server:__pkg__",
])

cc_library(
    name = "limits",
    srcs = [
        "admission.cc",
        "host_memory.cc",
        "open_files.cc",
    ],
    hdrs = [
        "admission.h",
        "host_memory.h",
        "open_files.h",
    ],
    deps = [
        "//common:mutex",
        "//common:status_macros",
        "//server/base:options",
        "@deps//:absl",
    ],
)

cc_library(
    name = "heap",
    srcs = [
        "heap.cc",
    ],
    hdrs = [
        "heap.h",
    ],
    deps = [
        "@deps//:tcmalloc",
    ],
)

cc_library(
    name = "client_regions",
    srcs = ["client_regions.cc"],
    hdrs = ["client_regions.h"],
    deps = [":regions"],
)

cc_library(
    name = "regions",
    srcs = [
        "region_pool.cc",
        "staging.cc",
    ],
    hdrs = [
        "region_pool.h",
        "shared_region.h",
        "staging.h",
    ],
    deps = [
        ":limits",
        "//server/base",
    ],
)
