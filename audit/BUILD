package(default_visibility = [
    "//audit:__subpackages__",
    "//client:__subpackages__",
    "//server:__subpackages__",
    "//tests:__subpackages__",
])

cc_library(
    name = "audit",
    hdrs = ["audit.h"],
    deps = [
        "//proto:job",
        "@conda//:abseil",
    ],
)

cc_library(
    name = "distributions",
    srcs = ["distributions.cc"],
    hdrs = ["distributions.h"],
    deps = ["@conda//:boost"],
)

cc_library(
    name = "fingerprint_diff",
    srcs = ["fingerprint_diff.cc"],
    hdrs = ["fingerprint_diff.h"],
    deps = [
        ":message_fields",
        "//proto:fingerprint",
    ],
)

cc_library(
    name = "gpus",
    srcs = ["gpus.cc"],
    hdrs = ["gpus.h"],
    deps = [
        "//platform:text",
        "//proto:fingerprint",
        "//proto:spec",
        "@conda//:abseil",
    ],
)

cc_library(
    name = "headline",
    srcs = ["headline.cc"],
    hdrs = ["headline.h"],
    deps = [
        "//platform:text",
        "//proto:report",
        "@conda//:abseil",
    ],
)

cc_library(
    name = "lab",
    srcs = ["lab.cc"],
    hdrs = ["lab.h"],
    deps = [
        ":audit",
        ":repeat_audit",
        ":run_summary",
        "//platform:proto_time",
        "@conda//:abseil",
    ],
)

cc_library(
    name = "log_chain",
    srcs = ["log_chain.cc"],
    hdrs = ["log_chain.h"],
    deps = [
        "//platform:sha256",
        "//proto:access",
        "@conda//:abseil",
    ],
)

cc_library(
    name = "message_fields",
    srcs = ["message_fields.cc"],
    hdrs = ["message_fields.h"],
    deps = [
        "@conda//:abseil",
        "@conda//:protobuf",
    ],
)

cc_library(
    name = "minimise",
    srcs = ["minimise.cc"],
    hdrs = ["minimise.h"],
    deps = ["@conda//:abseil"],
)

cc_library(
    name = "observations",
    srcs = ["observations.cc"],
    hdrs = ["observations.h"],
    deps = [
        "//proto:job",
        "@conda//:abseil",
    ],
)

cc_library(
    name = "obstacle",
    srcs = ["obstacle.cc"],
    hdrs = ["obstacle.h"],
    deps = [
        ":fingerprint_diff",
        ":refused_operator",
        ":trace_scan",
        "//platform:proto_time",
        "//platform:text",
        "//platform:version",
        "//proto:job",
        "@conda//:abseil",
        "@conda//:re2",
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
    name = "planner",
    srcs = ["planner.cc"],
    hdrs = ["planner.h"],
    deps = [
        ":audit",
        "//audit/baseline:baseline_audit",
        "//audit/diagnose:diagnose_audit",
        "//audit/kinds/check:check_audit",
        "//audit/resume:resume_audit",
        "//audit/seeds:seeds_audit",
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
        "//recorder:trace_reader",
        "@conda//:abseil",
    ],
)

cc_library(
    name = "refused_operator",
    srcs = ["refused_operator.cc"],
    hdrs = ["refused_operator.h"],
    deps = [
        "//proto:cause",
        "@conda//:abseil",
    ],
)

cc_library(
    name = "repeat_audit",
    srcs = ["repeat_audit.cc"],
    hdrs = ["repeat_audit.h"],
    visibility = [
        "//audit:__subpackages__",
        "//client:__subpackages__",
        "//server:__subpackages__",
        "//tests:__subpackages__",
        "//tools/bench:__pkg__",
    ],
    deps = [
        ":audit",
        ":fingerprint_diff",
        ":headline",
        ":observations",
        ":obstacle",
        ":replica_drift",
        ":run_comparison",
        ":run_summary",
        "//audit/compare:printed",
        "//audit/compare:results",
        "//platform:version",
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
    name = "run_summary",
    srcs = ["run_summary.cc"],
    hdrs = ["run_summary.h"],
    deps = [
        ":trace_scan",
        "//platform:sha256",
        "//proto:run",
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
    name = "secrets",
    srcs = ["secrets.cc"],
    hdrs = ["secrets.h"],
    deps = [
        "//platform:secrets",
        "//proto:job",
        "//proto:spec",
        "@conda//:abseil",
        "@conda//:protobuf",
        "@conda//:re2",
    ],
)

cc_library(
    name = "source_lines",
    srcs = ["source_lines.cc"],
    hdrs = ["source_lines.h"],
    deps = [
        ":audit",
        "//platform:files",
        "//platform:secrets",
        "//platform:text",
        "//proto:snapshot",
        "@conda//:abseil",
    ],
)

cc_library(
    name = "spec",
    srcs = ["spec.cc"],
    hdrs = ["spec.h"],
    deps = [
        ":spec_rules",
        "//audit/seeds:plan",
        "//platform:proto_time",
        "//platform:unknown_fields",
        "//proto:spec",
        "@conda//:abseil",
    ],
)

cc_library(
    name = "spec_rules",
    hdrs = ["spec_rules.h"],
    deps = ["@conda//:abseil"],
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
    name = "trace_scan",
    srcs = ["trace_scan.cc"],
    hdrs = ["trace_scan.h"],
    copts = ["-O2"],
    deps = [
        "//platform:text",
        "//recorder:instruction_set",
        "//recorder:trace_reader",
        "@conda//:abseil",
    ],
)
