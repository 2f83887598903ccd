load("//tools/bazel:layers.bzl", "cc_module")

cc_module(
    name = "broken_run",
    deps = [
        ":restored_states",
        "//audit",
        "//audit/compare:output_comparison",
        "//audit/compare:results",
        "//audit/compare:run_comparison",
        "//audit/verdict:obstacle",
        "//audit/verdict:repeat_audit",
        "//audit/verdict:run_summary",
    ],
)

cc_module(
    name = "restart_point",
    deps = [":step_values"],
)

cc_module(
    name = "restored_states",
    deps = [
        ":advice",
        ":restart_point",
        "//audit/job:framework",
        "//audit/verdict:obstacle",
        "//platform:text",
        "//proto:report",
        "//proto:run",
    ],
)

cc_module(
    name = "resume_audit",
    deps = [
        ":broken_run",
        ":lost_state",
        "//audit",
        "//audit/compare:replica_drift",
        "//audit/kinds/check:timing",
        "//audit/planning:lab",
        "//audit/verdict:headline",
        "//audit/verdict:observations",
        "//audit/verdict:obstacle",
        "//audit/verdict:run_summary",
        "//platform:text",
        "//platform:version",
    ],
)

cc_module(
    name = "step_values",
    deps = [
        "//audit/compare:trace_scan",
        "//platform:text",
    ],
)

cc_module(
    name = "lost_state",
    deps = [
        ":advice",
        "//audit/causes:replays",
        "//audit/causes:trials",
        "//audit/job:abilities",
        "//audit/job:framework",
        "//audit/planning:lab",
        "//audit/planning:minimise",
    ],
)

cc_module(
    name = "advice",
    deps = ["//proto:run"],
)
