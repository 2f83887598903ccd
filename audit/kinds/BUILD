load("//tools/bazel:layers.bzl", "cc_module")

cc_module(
    name = "planner",
    deps = [
        "//audit",
        "//audit/kinds/baseline:baseline_audit",
        "//audit/kinds/check:check_audit",
        "//audit/kinds/diagnose:diagnose_audit",
        "//audit/kinds/diff:diff_audit",
        "//audit/kinds/record:launch",
        "//audit/kinds/record:record_audit",
        "//audit/kinds/resume:resume_audit",
        "//audit/kinds/seeds:seeds_audit",
    ],
)

cc_module(
    name = "spec",
    deps = [
        "//audit/job:spec_rules",
        "//audit/kinds/diff:sides",
        "//audit/kinds/seeds:plan",
        "//platform:limits",
        "//platform:proto_time",
        "//platform:unknown_fields",
        "//proto:record",
        "//proto:spec",
    ],
)
