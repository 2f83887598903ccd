"""Runs clang-tidy on each C++ source file as a cached action."""

load("@conda//:prefix.bzl", "PREFIX")

_TOOLCHAIN = [
    "-std=c++20",
    "-DNDEBUG",
    "--target=x86_64-conda-linux-gnu",
    "--gcc-toolchain=" + PREFIX,
    "--sysroot={}/x86_64-conda-linux-gnu/sysroot".format(PREFIX),
    "-isystem" + PREFIX + "/include",
]

def _precompiled_header(ctx):
    output = ctx.actions.declare_file(ctx.label.name + ".pch")
    ctx.actions.run(
        inputs = [ctx.file.header],
        outputs = [output],
        executable = ctx.var["clang_tools"] + "/clang++-22",
        # From the environment's copy, since the output holds its path and each sandbox has another.
        arguments = _TOOLCHAIN + [
            "-fpch-instantiate-templates",
            "-Xclang",
            "-fno-pch-timestamp",
            "-xc++-header",
            PREFIX + "/include/twinrun_precompiled.h",
            "-o",
            output.path,
        ],
        mnemonic = "ClangPrecompile",
    )
    return [DefaultInfo(files = depset([output]))]

precompiled_header = rule(
    implementation = _precompiled_header,
    attrs = {"header": attr.label(allow_single_file = True)},
)

def _flags(target, ctx):
    context = target[CcInfo].compilation_context
    flags = list(_TOOLCHAIN)
    flags += ["-D" + define for define in context.defines.to_list() + context.local_defines.to_list()]
    flags += ["-iquote" + folder for folder in context.quote_includes.to_list()]
    flags += ["-I" + folder for folder in context.includes.to_list()]
    flags += ["-isystem" + folder for folder in context.system_includes.to_list()]
    return flags + [flag for flag in ctx.rule.attr.copts if flag.startswith("-m")]

def _clang_tidy(target, ctx):
    if not ctx.rule.kind.startswith("cc_") or CcInfo not in target or "generated" in ctx.rule.attr.tags:
        return []

    # The recorder includes little of that header, and its kernels are for other instructions.
    is_recorder = target.label.package.startswith(("recorder", "tests/libtorch"))
    precompiled = [] if is_recorder else [ctx.file._precompiled]
    flags = _flags(target, ctx) + ([] if is_recorder else ["-include-pch", ctx.file._precompiled.path])
    stamps = []
    for source in ctx.rule.files.srcs:
        if source.extension != "cc":
            continue
        stamp = ctx.actions.declare_file("{}.{}.tidy".format(target.label.name, source.basename))
        ctx.actions.run_shell(
            inputs = depset([source, ctx.file._config] + precompiled, transitive = [target[CcInfo].compilation_context.headers]),
            outputs = [stamp],
            command = 'stamp=$1; shift; "$@" >"$stamp" 2>&1 || { cat "$stamp"; exit 1; }',
            arguments = [
                stamp.path,
                ctx.var["clang_tools"] + "/clang-tidy",
                "--quiet",
                "--config-file=" + ctx.file._config.path,
                source.path,
                "--",
            ] + flags,
            mnemonic = "ClangTidy",
            progress_message = "Linting " + source.short_path,
        )
        stamps.append(stamp)
    return [OutputGroupInfo(clang_tidy = depset(stamps))]

clang_tidy = aspect(
    implementation = _clang_tidy,
    attrs = {
        "_config": attr.label(default = "//:.clang-tidy", allow_single_file = True),
        "_precompiled": attr.label(default = "//tools/bazel:precompiled", allow_single_file = True),
    },
)
