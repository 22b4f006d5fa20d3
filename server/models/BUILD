# Models: how they are put together, and kept in memory and on disk.

package(default_visibility = [
    "//server:__subpackages__",
    "//tests/fuzz:__pkg__",
    "//tests/server:__pkg__",
])

cc_library(
    name = "stored_model",
    hdrs = ["stored_model.h"],
    deps = [
        "//graph",
        "//server/memory:regions",
    ],
)

cc_library(
    name = "models",
    srcs = [
        "build_model.cc",
        "model_draft.cc",
        "model_file.cc",
        "model_source.cc",
        "model_store.cc",
        "upload_parts.cc",
    ],
    hdrs = [
        "build_model.h",
        "model_draft.h",
        "model_file.h",
        "model_source.h",
        "model_store.h",
        "upload_parts.h",
    ],
    deps = [
        ":interface",
        ":stored_model",
        "//common:lru_map",
        "//graph/onnx",
        "//graph/passes",
        "//graph/proto",
        "//ipc:model_manifest",
        "//proto:store",
        "//server/base",
        "//server/memory:limits",
        "//server/memory:regions",
        "//server/telemetry",
    ],
)

cc_library(
    name = "interface",
    srcs = [
        "model_interface.cc",
        "model_types.cc",
        "picture_input.cc",
        "sample_inputs.cc",
    ],
    hdrs = [
        "model_interface.h",
        "model_types.h",
        "picture_input.h",
        "sample_inputs.h",
    ],
    copts = ["-O1"],
    deps = [
        ":stored_model",
        "//graph/proto",
    ],
)
