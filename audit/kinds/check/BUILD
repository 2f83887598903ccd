package(default_visibility = [
    "//audit:__subpackages__",
    "//client:__subpackages__",
    "//server:__subpackages__",
    "//tests:__subpackages__",
])

cc_library(
    name = "check_audit",
    srcs = ["check_audit.cc"],
    hdrs = ["check_audit.h"],
    deps = [
        ":profile_trial",
        ":timing",
        "//audit",
        "//audit:headline",
        "//audit:lab",
        "//audit/baseline:baseline_audit",
        "//audit/blame:explanation",
        "//audit/blame:replays",
        "@conda//:abseil",
    ],
)

cc_library(
    name = "profile_trial",
    srcs = ["profile_trial.cc"],
    hdrs = ["profile_trial.h"],
    deps = [
        ":timing",
        "//audit:lab",
        "//audit:observations",
        "//audit/blame:trials",
        "//audit/diagnose:needed_settings",
        "@conda//:abseil",
    ],
)

cc_library(
    name = "timing",
    srcs = ["timing.cc"],
    hdrs = ["timing.h"],
    deps = [
        "//audit:headline",
        "//audit:lab",
        "//audit:obstacle",
        "//audit/compare:results",
        "@conda//:abseil",
    ],
)
