load("//tools/bazel:layers.bzl", "cc_module")

cc_module(
    name = "check_audit",
    deps = [
        ":elsewhere",
        ":patching",
        ":profile_trial",
        ":timing",
        "//audit",
        "//audit/causes:explanation",
        "//audit/causes:replays",
        "//audit/kinds/baseline:baseline_audit",
        "//audit/planning:lab",
        "//audit/verdict:headline",
    ],
)

cc_module(
    name = "profile_trial",
    deps = [
        ":timing",
        "//audit/causes:catalogue",
        "//audit/causes:search_runs",
        "//audit/causes:trials",
        "//audit/job:abilities",
        "//audit/job:framework",
        "//audit/kinds/diagnose:needed_settings",
        "//audit/planning:lab",
        "//audit/verdict:observations",
    ],
)

cc_module(
    name = "timing",
    deps = [
        "//audit/compare:results",
        "//audit/job:abilities",
        "//audit/planning:lab",
        "//audit/verdict:headline",
        "//audit/verdict:obstacle",
    ],
)

cc_module(
    name = "patching",
    deps = [
        ":timing",
        "//audit/causes:explanation",
        "//audit/causes:replays",
        "//audit/planning:lab",
        "//platform:files",
        "//platform:json",
        "//platform:text",
    ],
)

cc_module(
    name = "elsewhere",
    deps = [
        "//audit/causes:search_runs",
        "//audit/causes:trials",
        "//audit/job:gpus",
        "//audit/job:nodes",
        "//audit/verdict:places",
        "//platform:text",
        "//proto:report",
    ],
)
