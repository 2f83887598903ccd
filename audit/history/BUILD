package(default_visibility = ["//visibility:public"])

cc_library(
    name = "code_diff",
    srcs = ["code_diff.cc"],
    hdrs = ["code_diff.h"],
    deps = [
        "//audit",
        "//audit/causes:alignment",
        "//platform:text",
        "//proto:snapshot",
        "@conda//:abseil",
    ],
)

cc_library(
    name = "history",
    srcs = ["history.cc"],
    hdrs = ["history.h"],
    deps = [
        ":stored_runs",
        "//audit/compare:fingerprint_diff",
        "//proto:history",
        "@conda//:abseil",
    ],
)

cc_library(
    name = "series",
    srcs = ["series.cc"],
    hdrs = ["series.h"],
    deps = [
        ":stored_runs",
        "//audit/compare:scalars",
        "//proto:timeline",
        "@conda//:abseil",
    ],
)

cc_library(
    name = "stored_runs",
    srcs = ["stored_runs.cc"],
    hdrs = ["stored_runs.h"],
    deps = [
        "//audit",
        "//audit/compare:fingerprint_diff",
        "//audit/kinds/resume:broken_run",
        "//audit/timeline:timelines",
        "//audit/verdict:headline",
        "//audit/verdict:observations",
        "//audit/verdict:obstacle",
        "//audit/verdict:repeat_audit",
        "//audit/verdict:run_summary",
        "//platform:text",
        "//proto:job_service",
        "@conda//:abseil",
    ],
)
