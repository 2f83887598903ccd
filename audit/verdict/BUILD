load("//tools/bazel:layers.bzl", "cc_module")

cc_module(
    name = "repeat_audit",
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
    ],
)

cc_module(
    name = "obstacle",
    deps = [
        ":missing_hardware",
        ":refused_operator",
        "//audit/compare:fingerprint_diff",
        "//audit/compare:trace_scan",
        "//platform:files",
        "//platform:follow_on_error",
        "//platform:proto_time",
        "//platform:text",
        "//platform:version",
        "//proto:job",
        "@conda//:re2",
    ],
)

cc_module(
    name = "observations",
    deps = [
        "//audit/job:framework",
        "//proto:job",
    ],
)

cc_module(
    name = "headline",
    deps = [
        "//platform:text",
        "//proto:report",
    ],
)

cc_module(
    name = "run_summary",
    deps = [
        "//audit/compare:trace_scan",
        "//platform/crypto:sha256",
        "//proto:report",
        "//proto:run",
    ],
)

cc_module(
    name = "refused_operator",
    deps = ["//proto:cause"],
)

cc_module(
    name = "source_lines",
    deps = [
        "//audit",
        "//platform:files",
        "//platform:secrets",
        "//platform:text",
        "//proto:snapshot",
        "@conda//:nlohmann_json",
    ],
)

cc_module(
    name = "diff_command",
    deps = ["//proto:job"],
)

cc_module(
    name = "places",
    deps = [
        "//platform:version",
        "//proto:job",
    ],
)

cc_module(
    name = "missing_hardware",
    deps = [
        ":places",
        "//audit/compare:trace_scan",
        "//platform:files",
        "//platform:node_files",
        "//platform:version",
        "//proto:job",
    ],
)
