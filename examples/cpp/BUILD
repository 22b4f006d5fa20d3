cc_binary(
    name = "edges",
    srcs = ["edges.cc"],
    copts = ["-O1"],
    deps = ["//client/cpp:client"],
)
