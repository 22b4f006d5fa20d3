[
    cc_test(
        name = source.removesuffix(".cc"),
        size = "large",
        srcs = [source],
        data = ["//bench:layers.csv"],
        deps = [
            "//common:read_file",
            "//engine/megakernel",
            "//engine/regions",
            "//engine/runtime:engine",
            "//engine/runtime:tuner",
            "//engine/source",
            "//shaders:embedded",
            "//tests/engine/support",
            "@deps//:spdlog",
        ],
    )
    for source in glob(["*_test.cc"])
]
