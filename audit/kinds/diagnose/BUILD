load("//tools/bazel:layers.bzl", "cc_module")

cc_module(
    name = "diagnose_audit",
    deps = [
        ":factors",
        ":needed_settings",
        ":slowdown",
        "//audit",
        "//audit/causes:explanation",
        "//audit/causes:replays",
        "//audit/planning:lab",
        "//audit/verdict:refused_operator",
    ],
)

cc_module(
    name = "factors",
    deps = [
        "//audit/job:framework",
        "//audit/job:gpus",
        "//audit/planning:lab",
        "//audit/verdict:diff_command",
        "//platform:text",
        "//platform:version",
    ],
)

cc_module(
    name = "needed_settings",
    deps = [
        "//audit/job:framework",
        "//audit/planning:lab",
        "//audit/planning:minimise",
        "//audit/verdict:observations",
        "//platform:text",
    ],
)

cc_module(
    name = "slowdown",
    deps = [
        "//audit/planning:lab",
        "//audit/statistics:distributions",
        "//audit/verdict:observations",
    ],
)
