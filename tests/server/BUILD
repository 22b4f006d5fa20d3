cc_test(
    name = "channel_test",
    size = "small",
    srcs = ["channel_test.cc"],
    copts = ["-O1"],
    deps = [
        "//common/wire:ipc",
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
    deps = [
        "//server/memory:regions",
        "@deps//:gtest_main",
    ],
)
