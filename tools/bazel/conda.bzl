"""Exposes the conda environment named by TWINRUN_CONDA_PREFIX: a C++ toolchain and libraries."""

def _run(ctx, command, environment = {}):
    result = ctx.execute(command, environment = environment)
    if result.return_code:
        fail("{} failed: {}".format(command, result.stderr))
    return result.stdout.strip()

def _link_flags(ctx, prefix, package):
    flags = _run(
        ctx,
        [prefix + "/bin/pkg-config", "--libs-only-l", package],
        {"PKG_CONFIG_PATH": prefix + "/lib/pkgconfig"},
    )
    return repr([flag for flag in flags.split(" ") if flag])

def _conda_repository(ctx):
    prefix = ctx.os.environ.get("TWINRUN_CONDA_PREFIX")
    if not prefix:
        fail("TWINRUN_CONDA_PREFIX is not set. Run Bazel as `./dev bazel ...`, which sets it.")
    ctx.file("prefix.bzl", "PREFIX = {}\n".format(repr(prefix)))
    ctx.template("BUILD", Label("//tools/bazel:conda.BUILD"), {
        "[\"%{grpc}\"]": _link_flags(ctx, prefix, "grpc++"),
        "[\"%{protobuf}\"]": _link_flags(ctx, prefix, "protobuf"),
    })

conda_repository = repository_rule(
    implementation = _conda_repository,
    environ = ["TWINRUN_CONDA_PREFIX"],
)
