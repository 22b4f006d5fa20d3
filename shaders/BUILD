genrule(
    name = "embed",
    srcs = glob([
        "*/*.h",
        "*/*.kernel",
        "*/*.ptx",
    ]),
    outs = ["embedded.cc"],
    cmd = "$(location embed.sh) $(SRCS) > $@",
    tools = ["embed.sh"],
)

cc_library(
    name = "embedded",
    srcs = ["embedded.cc"],
    hdrs = ["embedded.h"],
    visibility = [
        "//engine/source:__pkg__",
        "//tests/engine:__pkg__",
    ],
)
