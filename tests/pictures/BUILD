cc_test(
    name = "picture_test",
    size = "small",
    srcs = ["picture_test.cc"],
    deps = [
        "//pictures",
        "@deps//:gtest_main",
        "@deps//:jpeg",
        "@deps//:png",
    ],
)
