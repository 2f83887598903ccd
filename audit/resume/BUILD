package(default_visibility = [
    "//audit:__subpackages__",
    "//client:__subpackages__",
    "//server:__subpackages__",
    "//tests:__subpackages__",
])

cc_library(
    name = "broken_run",
    srcs = ["broken_run.cc"],
    hdrs = ["broken_run.h"],
    deps = [
        ":restored_states",
        "//audit",
        "//audit:obstacle",
        "//audit:output_comparison",
        "//audit:repeat_audit",
        "//audit:run_comparison",
        "//audit:run_summary",
        "//audit/compare:results",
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
        "//audit:headline",
        "//audit:lab",
        "//audit:observations",
        "//audit:obstacle",
        "//audit:replica_drift",
        "//audit:run_summary",
        "//audit/kinds/check:timing",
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
        "//audit:trace_scan",
        "//platform:text",
    ],
)
