# Decodes picture files to tensors, on the host.

package(default_visibility = ["//visibility:public"])

cc_library(
    name = "pictures",
    srcs = [
        "formats.h",
        "jpeg.cc",
        "picture.cc",
        "png.cc",
    ],
    hdrs = ["picture.h"],
    deps = [
        "//common:descriptors",
        "@deps//:exif",
        "@deps//:jpeg",
        "@deps//:png",
    ],
)

cc_library(
    name = "png_writer",
    srcs = ["png_writer.cc"],
    hdrs = ["png_writer.h"],
    deps = [
        ":pictures",
        "@deps//:png",
    ],
)

cc_library(
    name = "tiff",
    srcs = ["tiff.cc"],
    hdrs = ["tiff.h"],
    deps = [
        "//common:descriptors",
        "//common:status_macros",
        "@deps//:tiff",
    ],
)
