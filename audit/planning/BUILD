load("//tools/bazel:layers.bzl", "cc_module")

cc_module(
    name = "lab",
    deps = [
        "//audit",
        "//audit/verdict:repeat_audit",
        "//audit/verdict:run_summary",
        "//platform:proto_time",
    ],
)

cc_module(name = "minimise")
