cc_test(
    name = "graph_test",
    size = "small",
    srcs = glob([
        "**/*.cc",
        "**/*.h",
    ]),
    copts = [
        "-O0",
        "-U_FORTIFY_SOURCE",
    ],  # It runs in no time, and is slow to optimise.
    deps = [
        "//engine/regions",
        "//graph/passes",
        "//graph/proto",
        "@deps//:gtest_main",
    ],
)
