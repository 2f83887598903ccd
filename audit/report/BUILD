load("//tools/bazel:layers.bzl", "cc_module")

cc_module(name = "figures")

cc_module(
    name = "outline",
    deps = [":figures"],
)
