load(":clang_tidy.bzl", "precompiled_header")

exports_files([
    "conda.BUILD",
    "lint_together.sh",
])

precompiled_header(
    name = "precompiled",
    header = "precompiled.h",
    tags = ["manual"],
    visibility = ["//visibility:public"],
)
