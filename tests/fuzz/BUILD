# libFuzzer targets. They need Clang, so only `./dev fuzz` links them.

cc_library(
    name = "support",
    testonly = True,
    srcs = [
        "exercise.cc",
        "mutate.cc",
    ],
    hdrs = [
        "exercise.h",
        "mutate.h",
    ],
    copts = ["-O1"],
    deps = [
        "//engine/algorithms:list",
        "//engine/planner",
        "//engine/regions",
        "//proto:api",
        "//server/base",
        "//server/models",
        "//server/run",
    ],
)

FUZZERS = {
    "descriptors": [],
    "inference_protocol": ["//server/inference:messages"],
    "onnx_import": [
        "//graph/onnx",
        "@deps//:onnx",
    ],
}

[
    cc_library(
        name = name + "_target",
        testonly = True,
        srcs = [name + ".cc"],
        copts = ["-O1"],
        deps = [":support"] + deps,
        alwayslink = True,
    )
    for name, deps in FUZZERS.items()
]

[
    cc_binary(
        name = name,
        testonly = True,
        linkopts = ["-fsanitize=fuzzer"],
        tags = ["manual"],
        deps = [name + "_target"],
    )
    for name in FUZZERS
]
