load("//tools/bazel:layers.bzl", "cc_module")

cc_module(
    name = "curve",
    deps = [
        "//audit/statistics",
        "//proto:seeds",
    ],
)

cc_module(
    name = "metric_text",
    deps = [
        "//platform:text",
        "@conda//:protobuf",
        "@conda//:re2",
    ],
)

cc_module(
    name = "plan",
    deps = [
        ":metric_text",
        "//audit/compare:scalars",
        "//audit/job:spec_rules",
        "//audit/verdict:observations",
        "//platform:text",
        "//proto:run",
        "//proto:spec",
        "@conda//:re2",
    ],
)

cc_module(
    name = "sample",
    deps = [
        ":curve",
        ":metric_text",
        ":plan",
        "//audit",
        "//audit/compare:scalars",
        "//audit/verdict:obstacle",
        "//audit/verdict:run_summary",
        "//platform:files",
        "//platform:text",
        "//platform/crypto:sha256",
    ],
)

cc_module(
    name = "seeds_audit",
    deps = [
        ":plan",
        ":study",
        "//audit",
        "//audit/verdict:observations",
        "//audit/verdict:repeat_audit",
    ],
)

cc_module(
    name = "sentences",
    deps = ["//proto:seeds"],
)

cc_module(
    name = "study",
    deps = [
        ":plan",
        ":sample",
        ":sentences",
        "//audit/statistics",
        "//audit/verdict:obstacle",
    ],
)
