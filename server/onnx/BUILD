# Turns ONNX files into graphs. Only import.cc, structure.cc and parsed_file.cc see ONNX's
# messages.

cc_library(
    name = "onnx",
    srcs = [
        "file.cc",
        "host.cc",
        "host.h",
        "import.cc",
        "layers.cc",
        "math.cc",
        "node.cc",
        "node.h",
        "parsed_file.cc",
        "parsed_file.h",
        "shapes.cc",
        "structure.cc",
        "structure.h",
        "writer.cc",
        "writer.h",
        "writer_operations.cc",
    ],
    hdrs = [
        "import.h",
        "memory_meter.h",
    ],
    # It runs once for a model, and is slow to optimise.
    copts = ["-O1"],
    visibility = [
        "//server:__subpackages__",
        "//tests:__subpackages__",
    ],
    deps = [
        "//common:descriptors",
        "//common:read_file",
        "//common:status_macros",
        "//common/wire:descriptors",
        "//proto:api",
        "//server/fold:numbers",
        "@deps//:absl",
        "@deps//:onnx",
    ],
)
