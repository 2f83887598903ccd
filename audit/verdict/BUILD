package(default_visibility = ["//visibility:public"])

cc_library(
    name = "repeat_audit",
    srcs = ["repeat_audit.cc"],
    hdrs = ["repeat_audit.h"],
    deps = [
        ":headline",
        ":observations",
        ":obstacle",
        ":run_summary",
        "//audit",
        "//audit/compare:fingerprint_diff",
        "//audit/compare:printed",
        "//audit/compare:replica_drift",
        "//audit/compare:results",
        "//audit/compare:run_comparison",
        "//platform:version",
        "@conda//:abseil",
    ],
)

cc_library(
    name = "obstacle",
    srcs = ["obstacle.cc"],
    hdrs = ["obstacle.h"],
    deps = [
        ":refused_operator",
        "//audit/compare:fingerprint_diff",
        "//audit/compare:trace_scan",
        "//platform:proto_time",
        "//platform:text",
        "//platform:version",
        "//proto:job",
        "@conda//:abseil",
        "@conda//:re2",
    ],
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
    name = "run_summary",
    srcs = ["run_summary.cc"],
    hdrs = ["run_summary.h"],
    deps = [
        "//audit/compare:trace_scan",
        "//platform/crypto:sha256",
        "//proto:run",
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
    name = "source_lines",
    srcs = ["source_lines.cc"],
    hdrs = ["source_lines.h"],
    deps = [
        "//audit",
        "//platform:files",
        "//platform:secrets",
        "//platform:text",
        "//proto:snapshot",
        "@conda//:abseil",
    ],
)
