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
        ":restart_point",
        "//platform:text",
        "//proto:report",
    ],
)

cc_module(
    name = "resume_audit",
    deps = [
        ":broken_run",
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
