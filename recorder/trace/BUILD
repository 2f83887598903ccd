load("//recorder:options.bzl", "FAST")
load("//tools/bazel:layers.bzl", "cc_module")

cc_module(
    name = "trace_format",
    deps = ["//recorder/digest:instruction_set"],
)

cc_module(
    name = "trace_reader",
    copts = ["-O2"],
    deps = [
        ":trace_format",
        "//recorder/digest:instruction_set",
    ],
)

cc_module(
    name = "trace_writer",
    copts = FAST,
    deps = [
        ":trace_format",
        "//recorder/digest:instruction_set",
    ],
)

exports_files(["trace_format.h"])
