package(default_visibility = ["//visibility:public"])

cc_library(
    name = "diagnose_audit",
    srcs = ["diagnose_audit.cc"],
    hdrs = ["diagnose_audit.h"],
    deps = [
        ":factors",
        ":needed_settings",
        ":slowdown",
        "//audit",
        "//audit/causes:explanation",
        "//audit/causes:replays",
        "//audit/planning:lab",
        "//audit/verdict:refused_operator",
        "@conda//:abseil",
    ],
)

cc_library(
    name = "factors",
    srcs = ["factors.cc"],
    hdrs = ["factors.h"],
    deps = [
        "//audit/job:gpus",
        "//audit/planning:lab",
        "@conda//:abseil",
    ],
)

cc_library(
    name = "needed_settings",
    srcs = ["needed_settings.cc"],
    hdrs = ["needed_settings.h"],
    deps = [
        "//audit/planning:lab",
        "//audit/planning:minimise",
        "//audit/verdict:observations",
        "//platform:text",
        "@conda//:abseil",
    ],
)

cc_library(
    name = "slowdown",
    srcs = ["slowdown.cc"],
    hdrs = ["slowdown.h"],
    deps = [
        "//audit/planning:lab",
        "//audit/statistics:distributions",
        "//audit/verdict:observations",
        "@conda//:abseil",
    ],
)
