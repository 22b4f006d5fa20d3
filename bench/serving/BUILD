cc_binary(
    name = "wire",
    srcs = [
        "echo.cc",
        "echo.h",
        "flood.cc",
        "flood.h",
        "load.cc",
        "load.h",
        "main.cc",
        "tally.cc",
        "tally.h",
    ],
    deps = [
        "//ipc:file_descriptor",
        "//proto:service",
        "@deps//:absl",
        "@deps//:grpc",
        "@deps//:nghttp2",
    ],
)
