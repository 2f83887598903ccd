load("//tools/bazel:layers.bzl", "cc_module")

cc_module(
    name = "chain",
    deps = [
        "//audit",
        "//audit/compare:run_comparison",
        "//audit/verdict:obstacle",
        "//platform:files",
        "//platform:json",
        "//platform:text",
        "//platform/crypto:file_sha256",
        "//platform/crypto:sha256",
        "//proto:part",
    ],
)

cc_module(
    name = "windows",
    deps = [
        ":chain",
        "//platform:files",
        "//platform/crypto:sha256",
    ],
)

cc_module(
    name = "window_comparison",
    deps = [
        ":windows",
        "//audit/compare:fingerprint_diff",
        "//audit/verdict:obstacle",
        "//platform:text",
    ],
)

cc_module(
    name = "recheck",
    deps = [
        ":window_comparison",
        "//audit/causes:explanation",
        "//audit/causes:replays",
        "//audit/planning:lab",
        "//audit/verdict:headline",
        "//audit/verdict:places",
        "//platform:text",
    ],
)

cc_module(
    name = "record_audit",
    deps = [
        ":chain",
        ":recheck",
        "//audit",
        "//audit/verdict:observations",
        "//audit/verdict:run_summary",
        "//platform:text",
    ],
)

cc_module(
    name = "launch",
    deps = [
        "//audit",
        "//platform:text",
    ],
)
