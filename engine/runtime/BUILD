# Executes plans, and owns the caches and the device thread. Only :engine and
# :checker know that there is a list of algorithms.

package(default_visibility = [
    "//bench:__pkg__",
    "//tests/engine:__subpackages__",
])

cc_library(
    name = "executor",
    srcs = [
        "cache_file.cc",
        "crash_note.cc",
        "device_memory.cc",
        "executable.cc",
        "executor.cc",
        "kernel_cache.cc",
        "task.cc",
        "timing.cc",
        "timing_lock.cc",
        "weight_cache.cc",
    ],
    hdrs = [
        "cache_file.h",
        "crash_note.h",
        "device_memory.h",
        "executable.h",
        "executor.h",
        "kernel_cache.h",
        "task.h",
        "timing.h",
        "timing_lock.h",
        "weight_cache.h",
    ],
    deps = [
        "//common:descriptors",
        "//common:lru_map",
        "//common:mutex",
        "//common:read_file",
        "//common:scheduling",
        "//common:sha256",
        "//common:status_macros",
        "//common:worker_pool",
        "//engine/device",
        "//engine/megakernel",
        "//engine/plan",
        "//engine/source",
        "//graph",
        "//ipc:file_descriptor",
        "@deps//:absl",
        "@deps//:spdlog",
    ],
)

cc_library(
    name = "checker",
    srcs = [
        "checker.cc",
        "device_check.cc",
    ],
    hdrs = [
        "checker.h",
        "device_check.h",
    ],
    visibility = [
        "//bench:__pkg__",
        "//engine/process:__pkg__",
        "//tests/engine:__subpackages__",
    ],
    deps = [
        ":executor",
        "//common:status_macros",
        "//engine/algorithms:list",
        "//engine/check",
        "//engine/plan",
        "//engine/planner",
        "//engine/source",
        "@deps//:absl",
        "@deps//:spdlog",
    ],
)

cc_library(
    name = "tuner",
    srcs = [
        "tuner.cc",
        "tuning_table.cc",
    ],
    hdrs = [
        "tuner.h",
        "tuning_table.h",
    ],
    deps = [
        ":checker",
        ":executor",
        "//common:descriptors",
        "//common:status_macros",
        "//engine/device:device_info",
        "//engine/megakernel",
        "//engine/plan",
        "//engine/tuning:trial",
        "//graph",
        "@deps//:absl",
        "@deps//:spdlog",
    ],
)

cc_library(
    name = "engine",
    srcs = [
        "chooser.cc",
        "engine.cc",
        "explain.cc",
        "explain.h",
        "joiner.cc",
        "plan_cache.cc",
        "plan_cache.h",
        "stage_runner.cc",
        "stage_runner.h",
        "whole_runs.cc",
    ],
    hdrs = [
        "chooser.h",
        "engine.h",
        "joiner.h",
        "whole_runs.h",
    ],
    visibility = [
        "//engine/process:__pkg__",
        "//tests/engine:__subpackages__",
    ],
    deps = [
        ":checker",
        ":executor",
        ":tuner",
        "//common:descriptors",
        "//common:status_macros",
        "//engine/algorithms:list",
        "//engine/algorithms/permute",
        "//engine/check",
        "//engine/device:device_info",
        "//engine/megakernel",
        "//engine/plan",
        "//engine/planner",
        "//engine/regions",
        "//graph",
        "@deps//:absl",
        "@deps//:spdlog",
    ],
)
