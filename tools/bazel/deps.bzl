"""The repository @deps: libraries and tools of the environments that ./dev makes."""

def _conda_deps(ctx):
    cxx = ctx.getenv("CONVD_CXX_PREFIX")
    if not cxx:
        fail("Run Bazel as `./dev bazel`, or under `./dev run`.")
    for folder in ["EGL", "GLES3", "KHR"]:
        ctx.symlink(ctx.getenv("CONVD_GLES_PREFIX") + "/include/" + folder, "gles/" + folder)
    ctx.symlink(ctx.getenv("CONVD_HTTPLIB_PREFIX") + "/include/httplib.h", "httplib/httplib.h")
    pictures = ctx.getenv("CONVD_PICTURES_PREFIX")
    ctx.symlink(pictures + "/include", "pictures")
    for tool in ["protoc", "grpc_cpp_plugin"]:
        ctx.symlink(cxx + "/bin/" + tool, tool)
    absl = sorted([
        "-l" + file.basename[len("lib"):-len(".so")]
        for file in ctx.path(cxx + "/lib").readdir()
        if file.basename.startswith("libabsl_") and file.basename.endswith(".so")
    ])
    ctx.template("BUILD", Label(":deps.BUILD"), {
        "{absl}": " ".join(absl),
        "{pictures}": pictures,
        "{prefix}": cxx,
    })

conda_deps = repository_rule(implementation = _conda_deps)
