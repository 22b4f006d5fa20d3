# The server shares only descriptors with the engine, and links no driver.

package(default_visibility = [
    "//server:__subpackages__",
    "//tests/fuzz:__pkg__",
    "//tests/server:__pkg__",
])

cc_library(
    name = "commands",
    srcs = [
        "main.cc",
        "serve.cc",
        "serve.h",
    ],
    copts = ["-O1"],
    linkopts = ["-lutf8_validity"],  # Protobuf's own check of text.
    deps = [
        ":version",
        "//proto:health",
        "//server/base",
        "//server/cli",
        "//server/cli:check",
        "//server/engines",
        "//server/inference:service",
        "//server/local",
        "//server/memory:heap",
        "//server/memory:limits",
        "//server/models",
        "//server/repository:reloading",
        "//server/rest",
        "//server/rpc",
        "//server/run",
        "//server/telemetry",
        "//server/telemetry:monitor",
        "@deps//:cli11",
    ],
)

cc_binary(
    name = "convd",
    data = ["convd-engine"],
    visibility = ["//tests/client:__pkg__"],
    deps = [":commands"],
)

# convd looks for the engine beside itself.
genrule(
    name = "copy_engine",
    srcs = ["//engine/process:convd-engine"],
    outs = ["convd-engine"],
    cmd = "cp $< $@",
    executable = True,
)

cc_library(
    name = "version",
    hdrs = ["version.h"],
)

genrule(
    name = "write_version",
    srcs = ["//:VERSION"],
    outs = ["version.h"],
    cmd = """echo "namespace convd { inline constexpr const char* kVersion = \\"$$(cat $<)\\"; }" > $@""",
)
