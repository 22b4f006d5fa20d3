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
    ],
)

cc_library(
    name = "model_folder",
    srcs = [
        "model_folder.cc",
    ],
    hdrs = [
        "model_folder.h",
    ],
    copts = ["-O1"],
    deps = [
        ":models",
        "//graph/onnx",
        "//server/base",
        "//server/memory:heap",
    ],
)
