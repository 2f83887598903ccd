load("//tools/bazel:layers.bzl", "cc_module")

cc_module(
    name = "audit",
    deps = [
        "//proto:job",
        "//proto:snapshot",
    ],
)
