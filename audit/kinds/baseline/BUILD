load("//tools/bazel:layers.bzl", "cc_module")

cc_module(
    name = "baseline_audit",
    deps = [
        ":bits",
        ":bits_comparison",
        ":entries",
        "//audit",
        "//audit/compare:fingerprint_diff",
        "//audit/verdict:diff_command",
        "//audit/verdict:headline",
        "//audit/verdict:observations",
        "//audit/verdict:obstacle",
        "//audit/verdict:repeat_audit",
        "//audit/verdict:run_summary",
        "//platform:text",
        "//platform:version",
    ],
)

cc_module(
    name = "bits",
    deps = [
        "//audit/compare:output_comparison",
        "//audit/compare:trace_scan",
        "//platform:text",
        "//proto:baseline",
        "//proto:report",
        "//recorder/digest:instruction_set",
    ],
)

cc_module(
    name = "bits_comparison",
    deps = [
        ":bits",
        "//platform:text",
        "//proto:baseline",
        "//proto:report",
    ],
)

cc_module(
    name = "entries",
    deps = [
        "//audit/compare:fingerprint_diff",
        "//audit/job:message_fields",
        "//platform/crypto:sha256",
        "//proto:baseline",
    ],
)
