package(default_visibility = [
    "//audit:__subpackages__",
    "//client:__subpackages__",
    "//server:__subpackages__",
    "//tests:__subpackages__",
])

cc_library(
    name = "code_diff",
    srcs = ["code_diff.cc"],
    hdrs = ["code_diff.h"],
    deps = [
        "//audit",
        "//audit/blame:alignment",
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
        "//audit:fingerprint_diff",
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
        "//audit:scalars",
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
        "//audit:fingerprint_diff",
        "//audit:headline",
        "//audit:observations",
        "//audit:obstacle",
        "//audit:repeat_audit",
        "//audit:run_summary",
        "//audit/resume:broken_run",
        "//audit/timeline:timelines",
        "//platform:text",
        "//proto:job_service",
        "@conda//:abseil",
    ],
)
