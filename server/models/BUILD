# Models: how they are put together, and kept in memory and on disk.

package(default_visibility = [
    "//server:__subpackages__",
    "//tests/fuzz:__pkg__",
    "//tests/server:__pkg__",
])

cc_library(
    name = "stored_model",
    hdrs = ["stored_model.h"],
    deps = ["//server/memory:regions"],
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
        ":stored_model",
        "//common:lru_map",
        "//common/symbolic",
        "//proto:store",
        "//server/base",
        "//server/fold",
        "//server/memory:limits",
        "//server/memory:regions",
        "//server/onnx",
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
        "//server/base",
        "//server/memory:heap",
        "//server/onnx",
    ],
)
