package(default_visibility = ["//visibility:public"])

cc_library(
    name = "baseline_audit",
    srcs = ["baseline_audit.cc"],
    hdrs = ["baseline_audit.h"],
    deps = [
        ":bits",
        ":bits_comparison",
        ":entries",
        "//audit",
        "//audit/compare:fingerprint_diff",
        "//audit/verdict:headline",
        "//audit/verdict:observations",
        "//audit/verdict:obstacle",
        "//audit/verdict:repeat_audit",
        "//audit/verdict:run_summary",
        "//platform:text",
        "//platform:version",
        "@conda//:abseil",
    ],
)

cc_library(
    name = "bits",
    srcs = ["bits.cc"],
    hdrs = ["bits.h"],
    deps = [
        "//audit/compare:output_comparison",
        "//audit/compare:trace_scan",
        "//platform:text",
        "//proto:baseline",
        "//proto:report",
        "//recorder/digest:instruction_set",
        "@conda//:abseil",
    ],
)

cc_library(
    name = "bits_comparison",
    srcs = ["bits_comparison.cc"],
    hdrs = ["bits_comparison.h"],
    deps = [
        ":bits",
        "//platform:text",
        "//proto:baseline",
        "//proto:report",
        "@conda//:abseil",
    ],
)

cc_library(
    name = "entries",
    srcs = ["entries.cc"],
    hdrs = ["entries.h"],
    deps = [
        "//audit/compare:fingerprint_diff",
        "//audit/job:message_fields",
        "//platform/crypto:sha256",
        "//proto:baseline",
        "@conda//:abseil",
    ],
)
