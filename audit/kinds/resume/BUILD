package(default_visibility = ["//visibility:public"])

cc_library(
    name = "broken_run",
    srcs = ["broken_run.cc"],
    hdrs = ["broken_run.h"],
    deps = [
        ":restored_states",
        "//audit",
        "//audit/compare:output_comparison",
        "//audit/compare:results",
        "//audit/compare:run_comparison",
        "//audit/verdict:obstacle",
        "//audit/verdict:repeat_audit",
        "//audit/verdict:run_summary",
        "@conda//:abseil",
    ],
)

cc_library(
    name = "restart_point",
    srcs = ["restart_point.cc"],
    hdrs = ["restart_point.h"],
    deps = [":step_values"],
)

cc_library(
    name = "restored_states",
    srcs = ["restored_states.cc"],
    hdrs = ["restored_states.h"],
    deps = [
        ":restart_point",
        "//platform:text",
        "//proto:report",
        "@conda//:abseil",
    ],
)

cc_library(
    name = "resume_audit",
    srcs = ["resume_audit.cc"],
    hdrs = ["resume_audit.h"],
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
        "@conda//:abseil",
    ],
)

cc_library(
    name = "step_values",
    srcs = ["step_values.cc"],
    hdrs = ["step_values.h"],
    deps = [
        "//audit/compare:trace_scan",
        "//platform:text",
    ],
)
