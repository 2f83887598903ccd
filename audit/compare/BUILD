package(default_visibility = ["//visibility:public"])

cc_library(
    name = "doubts",
    hdrs = ["doubts.h"],
    deps = ["//proto:report"],
)

cc_library(
    name = "evaluation",
    srcs = ["evaluation.cc"],
    hdrs = ["evaluation.h"],
    deps = [
        ":doubts",
        ":trace_scan",
        "//platform:text",
        "@conda//:abseil",
    ],
)

cc_library(
    name = "printed",
    srcs = ["printed.cc"],
    hdrs = ["printed.h"],
    deps = [
        ":result_files",
        "//platform:files",
        "//platform:text",
        "//proto:report",
        "//proto:results",
        "@conda//:abseil",
    ],
)

cc_library(
    name = "result_files",
    srcs = ["result_files.cc"],
    hdrs = ["result_files.h"],
    deps = [
        ":doubts",
        "//platform:files",
        "//proto:results",
        "@conda//:abseil",
    ],
)

cc_library(
    name = "results",
    srcs = ["results.cc"],
    hdrs = ["results.h"],
    deps = [
        ":doubts",
        ":evaluation",
        ":output_comparison",
        ":printed",
        ":result_files",
        ":trace_scan",
        "//audit",
        "//platform:files",
        "//platform:json",
        "//proto:results",
        "@conda//:abseil",
    ],
)

cc_library(
    name = "trace_scan",
    srcs = ["trace_scan.cc"],
    hdrs = ["trace_scan.h"],
    copts = ["-O2"],
    deps = [
        "//platform:text",
        "//recorder/digest:instruction_set",
        "//recorder/trace:trace_reader",
        "@conda//:abseil",
    ],
)

cc_library(
    name = "record_diff",
    srcs = ["record_diff.cc"],
    hdrs = ["record_diff.h"],
    copts = ["-O2"],
    deps = [
        ":trace_scan",
        "//recorder/trace:trace_reader",
        "@conda//:abseil",
    ],
)

cc_library(
    name = "stream_comparison",
    srcs = ["stream_comparison.cc"],
    hdrs = ["stream_comparison.h"],
    copts = ["-O2"],
    deps = [
        ":record_diff",
        ":trace_scan",
        "//platform:text",
        "//platform:version",
        "//proto:report",
        "@conda//:abseil",
    ],
)

cc_library(
    name = "output_comparison",
    srcs = ["output_comparison.cc"],
    hdrs = ["output_comparison.h"],
    deps = [
        ":trace_scan",
        "//platform:text",
        "//proto:report",
        "@conda//:abseil",
    ],
)

cc_library(
    name = "run_comparison",
    srcs = ["run_comparison.cc"],
    hdrs = ["run_comparison.h"],
    deps = [
        ":output_comparison",
        ":stream_comparison",
        ":trace_scan",
        "//platform:text",
        "//proto:report",
        "@conda//:abseil",
    ],
)

cc_library(
    name = "replica_drift",
    srcs = ["replica_drift.cc"],
    hdrs = ["replica_drift.h"],
    deps = [
        ":record_diff",
        ":trace_scan",
        "//platform:text",
        "//proto:report",
        "@conda//:abseil",
    ],
)

cc_library(
    name = "scalars",
    srcs = ["scalars.cc"],
    hdrs = ["scalars.h"],
    deps = [
        ":trace_scan",
        "@conda//:abseil",
    ],
)

cc_library(
    name = "fingerprint_diff",
    srcs = ["fingerprint_diff.cc"],
    hdrs = ["fingerprint_diff.h"],
    deps = [
        "//audit/job:message_fields",
        "//proto:fingerprint",
    ],
)
