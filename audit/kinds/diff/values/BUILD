load("//tools/bazel:layers.bzl", "cc_module")

cc_module(
    name = "sketches",
    deps = ["//recorder/digest:sketch"],
)

cc_module(
    name = "value_files",
    deps = [
        "//audit",
        "//platform:json",
        "//proto:values",
        "//recorder/trace:trace_reader",
    ],
)

cc_module(
    name = "tensor_sets",
    deps = ["//audit/kinds/diff/values:sketches"],
)
