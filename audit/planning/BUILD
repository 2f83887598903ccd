load("//tools/bazel:layers.bzl", "cc_module")

cc_module(
    name = "lab",
    deps = [
        ":looks",
        "//audit",
        "//audit/verdict:headline",
        "//audit/verdict:repeat_audit",
        "//audit/verdict:run_summary",
        "//platform:proto_time",
    ],
)

cc_module(name = "minimise")

cc_module(
    name = "looks",
    deps = [
        "//audit",
        "//platform:proto_time",
        "//platform:version",
        "//recorder/trace:trace_format",
    ],
)
