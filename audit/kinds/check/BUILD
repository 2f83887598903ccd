package(default_visibility = ["//visibility:public"])

cc_library(
    name = "check_audit",
    srcs = ["check_audit.cc"],
    hdrs = ["check_audit.h"],
    deps = [
        ":profile_trial",
        ":timing",
        "//audit",
        "//audit/causes:explanation",
        "//audit/causes:replays",
        "//audit/kinds/baseline:baseline_audit",
        "//audit/planning:lab",
        "//audit/verdict:headline",
        "@conda//:abseil",
    ],
)

cc_library(
    name = "profile_trial",
    srcs = ["profile_trial.cc"],
    hdrs = ["profile_trial.h"],
    deps = [
        ":timing",
        "//audit/causes:trials",
        "//audit/kinds/diagnose:needed_settings",
        "//audit/planning:lab",
        "//audit/verdict:observations",
        "@conda//:abseil",
    ],
)

cc_library(
    name = "timing",
    srcs = ["timing.cc"],
    hdrs = ["timing.h"],
    deps = [
        "//audit/compare:results",
        "//audit/planning:lab",
        "//audit/verdict:headline",
        "//audit/verdict:obstacle",
        "@conda//:abseil",
    ],
)
