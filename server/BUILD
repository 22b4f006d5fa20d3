# The server shares only descriptors with the engine, and links no driver.

package(default_visibility = [
    "//server:__subpackages__",
    "//tests/fuzz:__pkg__",
    "//tests/server:__pkg__",
])

# What needs neither Protobuf nor gRPC.
cc_library(
    name = "policy",
    srcs = [
        "admission.cc",
        "host_memory.cc",
        "open_files.cc",
        "suspects.cc",
    ],
    hdrs = [
        "admission.h",
        "host_memory.h",
        "open_files.h",
        "options.h",
        "suspects.h",
    ],
    deps = [
        "//common:status_macros",
        "@deps//:absl",
    ],
)

cc_library(
    name = "telemetry",
    srcs = [
        "logging.cc",
        "metrics.cc",
    ],
    hdrs = [
        "logging.h",
        "metrics.h",
    ],
    deps = [
        "@deps//:absl",
        "@deps//:json",
        "@deps//:prometheus",
        "@deps//:spdlog",
    ],
)

cc_library(
    name = "base",
    srcs = [
        "read_file.cc",
        "token_file.cc",
    ],
    hdrs = [
        "event.h",
        "loan.h",
        "read_file.h",
        "seconds.h",
        "token_file.h",
    ],
    deps = [
        ":policy",
        "//common:descriptors",
        "//common:scheduling",
        "//common:sha256",
        "//common:status_macros",
        "//common/wire:descriptors",
        "//common/wire:ipc",
        "//proto:api",
        "//proto:ipc",
        "@deps//:absl",
        "@deps//:crypto",
        "@deps//:spdlog",
    ],
)

cc_library(
    name = "models",
    srcs = [
        "model_draft.cc",
        "model_file.cc",
        "model_store.cc",
    ],
    hdrs = [
        "model_draft.h",
        "model_file.h",
        "model_store.h",
    ],
    deps = [
        ":base",
        "//proto:store",
        "//server/fold",
        "//server/onnx",
    ],
)

cc_library(
    name = "engines",
    srcs = [
        "engine_process.cc",
        "engines.cc",
        "supervisor.cc",
    ],
    hdrs = [
        "engine_process.h",
        "engines.h",
        "supervisor.h",
    ],
    deps = [
        ":base",
        ":models",
    ],
)

cc_library(
    name = "handlers",
    srcs = [
        "batcher.cc",
        "handlers.cc",
        "region_pool.cc",
        "run_handlers.cc",
        "run_upload.cc",
        "signature.cc",
        "staging.cc",
    ],
    hdrs = [
        "batcher.h",
        "handlers.h",
        "region_pool.h",
        "run_upload.h",
        "signature.h",
        "staging.h",
    ],
    deps = [
        ":base",
        ":engines",
        ":models",
        ":telemetry",
    ],
)

cc_library(
    name = "grpc_call",
    srcs = ["grpc_call.cc"],
    hdrs = ["grpc_call.h"],
    copts = ["-O1"],
    deps = [
        ":base",
        ":handlers",
        ":telemetry",
        "@deps//:grpc",
    ],
)

cc_library(
    name = "remote",
    srcs = ["remote.cc"],
    hdrs = ["remote.h"],
    copts = ["-O1"],
    deps = [
        ":base",
        "@deps//:grpc",
    ],
)

cc_library(
    name = "serve",
    srcs = [
        "address.cc",
        "address.h",
        "call_token.cc",
        "call_token.h",
        "create_model.cc",
        "create_model.h",
        "credentials.cc",
        "credentials.h",
        "grpc_service.cc",
        "grpc_service.h",
        "heap.cc",
        "heap.h",
        "http_server.cc",
        "http_server.h",
        "model_folder.cc",
        "model_folder.h",
        "monitor.cc",
        "monitor.h",
        "run_chunked.cc",
        "run_chunked.h",
        "run_stream.cc",
        "run_stream.h",
        "serve.cc",
        "stall_timer.cc",
        "stall_timer.h",
        "stream_reactor.h",
        "tokens.cc",
        "tokens.h",
        "upload_reactor.h",
    ],
    hdrs = ["serve.h"],
    # Forwarding code, which is slow to optimise and gains nothing from it.
    copts = ["-O1"],
    linkopts = ["-lutf8_validity"],  # Protobuf's own check of text.
    deps = [
        ":base",
        ":engines",
        ":grpc_call",
        ":handlers",
        ":models",
        ":telemetry",
        "//proto:health",
        "//proto:service",
        "//server/inference:service",
        "//server/onnx",
        "@deps//:tcmalloc",
    ],
)

cc_library(
    name = "commands",
    srcs = [
        "main.cc",
        "tune.cc",
        "tune.h",
    ],
    copts = ["-O1"],
    deps = [
        ":base",
        ":engines",
        ":remote",
        ":serve",
        ":telemetry",
        ":version",
        "//proto:service",
        "//server/cli",
        "@deps//:cli11",
    ],
)

cc_binary(
    name = "convd",
    data = ["convd-engine"],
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
