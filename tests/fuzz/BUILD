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

cc_library(
    name = "echo",
    testonly = True,
    srcs = ["echo.cc"],
    hdrs = ["echo.h"],
    copts = ["-O1"],
    deps = [
        "//pictures",
        "//server/inference:messages",
    ],
)

FUZZERS = {
    "convolve_request": [":support"],
    "descriptors": [":support"],
    "inference_protocol": [
        ":echo",
        ":support",
    ],
    "onnx_import": [
        ":support",
        "//graph/onnx",
        "@deps//:onnx",
    ],
    "picture_files": [
        "//pictures",
        "//pictures:tiff",
    ],
    "repository_config": [
        "//server/models",
        "//server/repository:config",
        "//server/run:resize_plan",
    ],
    "rest_inference": [
        ":echo",
        "//server/rest:bodies",
    ],
}

[
    cc_library(
        name = name + "_target",
        testonly = True,
        srcs = [name + ".cc"],
        copts = ["-O1"],
        deps = deps,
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
