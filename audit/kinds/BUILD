package(default_visibility = ["//visibility:public"])

cc_library(
    name = "planner",
    srcs = ["planner.cc"],
    hdrs = ["planner.h"],
    deps = [
        "//audit",
        "//audit/kinds/baseline:baseline_audit",
        "//audit/kinds/check:check_audit",
        "//audit/kinds/diagnose:diagnose_audit",
        "//audit/kinds/resume:resume_audit",
        "//audit/kinds/seeds:seeds_audit",
        "@conda//:abseil",
    ],
)

cc_library(
    name = "spec",
    srcs = ["spec.cc"],
    hdrs = ["spec.h"],
    deps = [
        "//audit/job:spec_rules",
        "//audit/kinds/seeds:plan",
        "//platform:proto_time",
        "//platform:unknown_fields",
        "//proto:spec",
        "@conda//:abseil",
    ],
)
