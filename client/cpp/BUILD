# The package ships these sources, and builds them with convdConfig.cmake.

cc_library(
    name = "client",
    srcs = [
        "convd/client.cc",
        "convd/connection.cc",
        "convd/convolve.cc",
        "convd/local_link.cc",
        "convd/local_link.h",
    ],
    hdrs = [
        "convd/client.h",
        "convd/connection.h",
        "convd/options.h",
        "convd/tensor.h",
    ],
    copts = ["-O1"],
    includes = ["."],
    visibility = ["//visibility:public"],
    deps = [
        "//common:mutex",
        "//common:status_macros",
        "//ipc:unix_socket",
        "//proto:api",
        "//proto:local",
        "@deps//:grpc",
    ],
)
