# `./dev tsan` runs the tests tagged "tsan" under ThreadSanitizer.

cc_test(
    name = "channel_test",
    size = "small",
    srcs = ["channel_test.cc"],
    copts = ["-O1"],
    deps = [
        "//ipc",
        "@deps//:gtest_main",
    ],
)

cc_test(
    name = "model_file_test",
    size = "small",
    srcs = ["model_file_test.cc"],
    copts = ["-O1"],
    deps = [
        "//server/models",
        "@deps//:gtest_main",
    ],
)

cc_test(
    name = "policy_test",
    size = "small",
    srcs = ["policy_test.cc"],
    copts = ["-O1"],
    deps = [
        "//server/engines:suspects",
        "//server/memory:limits",
        "@deps//:gtest_main",
    ],
)

cc_test(
    name = "staging_test",
    size = "small",
    srcs = ["staging_test.cc"],
    copts = ["-O1"],
    tags = ["tsan"],
    deps = [
        "//server/memory:regions",
        "@deps//:gtest_main",
    ],
)

cc_library(
    name = "concurrency",
    testonly = True,
    srcs = ["tsan_suppressions.cc"],
    hdrs = ["concurrency.h"],
    deps = ["//server/base"],
    alwayslink = True,
)

cc_test(
    name = "batcher_test",
    size = "small",
    srcs = ["batcher_test.cc"],
    copts = ["-O1"],
    tags = ["tsan"],
    deps = [
        ":concurrency",
        "//server/run:batcher",
        "@deps//:gtest_main",
    ],
)

# A supervisor starts the program of this name that lies beside its own.
cc_binary(
    name = "convd-engine",
    testonly = True,
    srcs = [
        "fake_engine.cc",
        "fake_engine.h",
    ],
    copts = ["-O1"],
    deps = ["//ipc"],
)

cc_test(
    name = "supervisor_test",
    size = "small",
    srcs = [
        "fake_engine.h",
        "supervisor_test.cc",
    ],
    copts = ["-O1"],
    data = [":convd-engine"],
    tags = ["tsan"],
    deps = [
        ":concurrency",
        "//server/engines:supervisor",
        "@deps//:gtest_main",
    ],
)

cc_test(
    name = "reply_writer_test",
    size = "small",
    srcs = ["reply_writer_test.cc"],
    copts = ["-O1"],
    tags = ["tsan"],
    deps = [
        ":concurrency",
        "//server/local:reply_writer",
        "@deps//:gtest_main",
    ],
)
