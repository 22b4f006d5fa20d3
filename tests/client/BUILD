cc_test(
    name = "client_test",
    size = "medium",
    srcs = ["client_test.cc"],
    copts = ["-O1"],
    data = ["//server:convd"],
    deps = [
        "//client/cpp:client",
        "@deps//:gtest_main",
    ],
)
