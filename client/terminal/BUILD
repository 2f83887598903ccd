load("//tools/bazel:layers.bzl", "cc_module")

cc_module(
    name = "terminal",
    deps = [
        "//platform:json",
        "//platform:proto_time",
        "//platform:text",
    ],
)

cc_module(
    name = "progress",
    deps = [
        ":terminal",
        "//platform:proto_time",
        "//platform:text",
        "//proto:job",
    ],
)

cc_module(name = "interrupts")
