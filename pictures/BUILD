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
