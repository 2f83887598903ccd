package(default_visibility = [
    "//audit:__subpackages__",
    "//client:__subpackages__",
    "//server:__subpackages__",
    "//tests:__subpackages__",
])

cc_library(
    name = "baseline_audit",
    srcs = ["baseline_audit.cc"],
    hdrs = ["baseline_audit.h"],
    deps = [
        ":bits",
        ":bits_comparison",
        ":entries",
        "//audit",
        "//audit:fingerprint_diff",
        "//audit:headline",
        "//audit:observations",
        "//audit:obstacle",
        "//audit:repeat_audit",
        "//audit:run_summary",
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
        "//audit:output_comparison",
        "//audit:trace_scan",
        "//platform:text",
        "//proto:baseline",
        "//proto:report",
        "//recorder:instruction_set",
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
        "//audit:fingerprint_diff",
        "//audit:message_fields",
        "//platform:sha256",
        "//proto:baseline",
        "@conda//:abseil",
    ],
)
