cc_library(
    name = "trial",
    srcs = ["trial.cc"],
    hdrs = ["trial.h"],
    visibility = ["//engine/runtime:__pkg__"],
    deps = [
        "//common:descriptors",
        "//engine/algorithms:workload",
        "//engine/algorithms/parts",
        "//engine/plan",
    ],
)
