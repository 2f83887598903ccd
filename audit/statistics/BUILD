load("//tools/bazel:layers.bzl", "cc_module")

cc_module(
    name = "distributions",
    deps = ["@conda//:boost"],
)

cc_module(
    name = "statistics",
    deps = [
        ":distributions",
        "//proto:seeds",
    ],
)
