# Turns ONNX files into graphs. The converters do not see ONNX's messages.
cc_library(
    name = "onnx",
    srcs = glob(
        [
            "*.cc",
            "*.h",
        ],
        exclude = ["import.h"],
    ),
    hdrs = ["import.h"],
    copts = ["-O1"],  # It runs once for a model, and is slow to optimise.
    visibility = [
        "//server:__subpackages__",
        "//tests:__subpackages__",
    ],
    deps = [
        "//common:read_file",
        "//graph",
        "//graph/proto:tensors",
        "//proto:api",
        "@deps//:onnx",
    ],
)
