# A template: see deps.bzl. The headers of tools/env/cxx.txt are on the toolchain's path.

package(default_visibility = ["//visibility:public"])

exports_files([
    "grpc_cpp_plugin",
    "protoc",
])

cc_library(
    name = "prefix",
    linkopts = [
        "-L{prefix}/lib",
        "-Wl,-rpath,{prefix}/lib",
        "-pthread",
    ],
    visibility = ["//visibility:private"],
)

cc_library(
    name = "absl",
    linkopts = ["-Wl,--push-state,--as-needed {absl} -Wl,--pop-state"],
    deps = [":prefix"],
)

cc_library(name = "cli11")

cc_library(
    name = "crypto",
    linkopts = ["-lcrypto"],
    deps = [":prefix"],
)

cc_library(
    name = "gles_headers",
    hdrs = glob(["gles/**/*.h"]),
    defines = ["EGL_NO_X11"],
    includes = ["gles"],
    linkopts = ["-ldl"],
)

cc_library(
    name = "grpc",
    linkopts = ["-lgrpc++_reflection -lgrpc++ -lgrpc -lgpr"],
    deps = [":protobuf"],
)

cc_library(
    name = "gtest_main",
    testonly = True,
    linkopts = ["-lgmock_main -lgmock -lgtest"],
    deps = [":prefix"],
)

cc_library(
    name = "httplib",
    hdrs = ["httplib/httplib.h"],
    defines = [
        # The default of 5 would make a burst of connections delay a probe by seconds.
        "CPPHTTPLIB_LISTEN_BACKLOG=SOMAXCONN",
        "CPPHTTPLIB_OPENSSL_SUPPORT",
        # An image then takes a few reads, and not dozens.
        "CPPHTTPLIB_RECV_BUFSIZ=131072UL",
        "CPPHTTPLIB_ZLIB_SUPPORT",
    ],
    includes = ["httplib"],
    linkopts = ["-lssl -lz"],
    deps = [":crypto"],
)

cc_library(name = "json")

cc_library(
    name = "onnx",
    defines = [
        "ONNX_ML=1",
        "ONNX_NAMESPACE=onnx",
    ],
    linkopts = ["-lonnx -lonnx_proto -lutf8_validity"],
    deps = [":protobuf"],
)

cc_library(
    name = "opencl_headers",
    linkopts = ["-ldl"],
)

cc_library(
    name = "prometheus",
    linkopts = ["-lprometheus-cpp-core"],
    deps = [":prefix"],
)

cc_library(
    name = "protobuf",
    linkopts = ["-lprotobuf"],
    deps = [":absl"],
)

cc_library(
    name = "spdlog",
    defines = [
        "FMT_SHARED",
        "SPDLOG_COMPILED_LIB",
        "SPDLOG_FMT_EXTERNAL",
        "SPDLOG_SHARED_LIB",
    ],
    linkopts = ["-lspdlog -lfmt"],
    deps = [":prefix"],
)

cc_library(
    name = "nghttp2",
    linkopts = ["-lnghttp2"],
    deps = [":prefix"],
)

cc_library(
    name = "tcmalloc",
    linkopts = ["-ltcmalloc_minimal"],
    deps = [":prefix"],
)

# Each is named by its path, since this folder has a C++ runtime of its own.
[cc_library(
    name = name,
    hdrs = glob(["pictures/" + headers]),
    includes = ["pictures"],
    linkopts = [
        "{pictures}/lib/lib%s.so" % name,
        "-Wl,-rpath,{prefix}/lib:{pictures}/lib",
    ],
    deps = [":prefix"],
) for name, headers in [
    ("exif", "libexif/*.h"),
    ("jpeg", "j*.h"),
    ("png", "png*.h"),
    ("tiff", "tiff*.h"),
]]
