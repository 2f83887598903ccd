"""Runs clang-tidy on the C++ sources as cached actions.

Most of its time goes to the library headers, once for each file that it is given. So the libraries
that a program links from one package are given as one file, where no two may use one private name.
"""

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

_LINTED_TOGETHER = ("audit", "client", "platform", "recorder/libtorch", "server", "worker")

_LibrariesInfo = provider("The libraries that wait for a program to lint them.", fields = ["all"])

def _flags(context):
    flags = list(_TOOLCHAIN)
    flags += ["-D" + define for define in context.defines.to_list() + context.local_defines.to_list()]
    flags += ["-iquote" + folder for folder in context.quote_includes.to_list()]
    flags += ["-I" + folder for folder in context.includes.to_list()]
    return flags + ["-isystem" + folder for folder in context.system_includes.to_list()]

def _lint(ctx, name, package, sources, context, copts = []):
    # The recorder includes little of that header, and its kernels are for other instructions.
    precompiled = [] if package.startswith(("recorder", "tests/libtorch")) else [ctx.file._precompiled]
    flags = _flags(context) + [flag for flag in copts if flag.startswith("-m")]
    flags += ["-include-pch", precompiled[0].path] if precompiled else []
    stamp = ctx.actions.declare_file("{}.{}.tidy".format(ctx.label.name, name))
    ctx.actions.run(
        inputs = depset(sources + [ctx.file._config] + precompiled, transitive = [context.headers]),
        outputs = [stamp],
        executable = ctx.file._script,
        arguments = [
            stamp.path,
            " ".join([source.path for source in sources]),
            ctx.var["clang_tools"] + "/clang-tidy",
            "--quiet",
            "--config-file=" + ctx.file._config.path,
            "--",
        ] + flags,
        mnemonic = "ClangTidy",
        progress_message = "Linting " + (sources[0].short_path if len(sources) == 1 else package),
    )
    return stamp

def _lint_by_package(ctx, libraries):
    packages = {}
    for library in libraries.to_list():
        packages.setdefault(library.package, []).append(library)
    return [
        _lint(
            ctx,
            package.replace("/", "."),
            package,
            sorted([source for member in members for source in member.sources], key = lambda file: file.path),
            cc_common.merge_compilation_contexts(compilation_contexts = [member.context for member in members]),
        )
        for package, members in packages.items()
    ]

def _clang_tidy(target, ctx):
    if not ctx.rule.kind.startswith("cc_") or CcInfo not in target or "generated" in ctx.rule.attr.tags:
        return []
    package, context = target.label.package, target[CcInfo].compilation_context
    sources = [source for source in ctx.rule.files.srcs if source.extension == "cc" and source.is_source]
    is_shipped = package.startswith(_LINTED_TOGETHER) and not ctx.rule.attr.testonly

    # One with definitions of its own may be for another build, and so in no program of this one.
    waits = is_shipped and ctx.rule.kind == "cc_library" and sources and not ctx.rule.attr.local_defines
    libraries = depset(
        [struct(package = package, sources = tuple(sources), context = context)] if waits else [],
        transitive = [dep[_LibrariesInfo].all for dep in ctx.rule.attr.deps if _LibrariesInfo in dep],
    )
    stamps = [] if waits else [_lint(ctx, source.basename, package, [source], context, ctx.rule.attr.copts) for source in sources]
    if is_shipped and ctx.rule.kind == "cc_binary":
        stamps += _lint_by_package(ctx, libraries)
    return [_LibrariesInfo(all = libraries), OutputGroupInfo(clang_tidy = depset(stamps))]

clang_tidy = aspect(
    implementation = _clang_tidy,
    attr_aspects = ["deps"],
    attrs = {
        "_config": attr.label(default = "//:.clang-tidy", allow_single_file = True),
        "_precompiled": attr.label(default = "//tools/bazel:precompiled", allow_single_file = True),
        "_script": attr.label(default = "//tools/bazel:lint_together.sh", allow_single_file = True),
    },
)
