package(default_visibility = [
    "//audit:__subpackages__",
    "//client:__subpackages__",
    "//server:__subpackages__",
    "//tests:__subpackages__",
])

cc_library(
    name = "diagnose_audit",
    srcs = ["diagnose_audit.cc"],
    hdrs = ["diagnose_audit.h"],
    deps = [
        ":factors",
        ":needed_settings",
        ":slowdown",
        "//audit",
        "//audit:lab",
        "//audit:refused_operator",
        "//audit/blame:explanation",
        "//audit/blame:replays",
        "@conda//:abseil",
    ],
)

cc_library(
    name = "factors",
    srcs = ["factors.cc"],
    hdrs = ["factors.h"],
    deps = [
        "//audit:gpus",
        "//audit:lab",
        "@conda//:abseil",
    ],
)

cc_library(
    name = "needed_settings",
    srcs = ["needed_settings.cc"],
    hdrs = ["needed_settings.h"],
    deps = [
        "//audit:lab",
        "//audit:minimise",
        "//audit:observations",
        "//platform:text",
        "@conda//:abseil",
    ],
)

cc_library(
    name = "slowdown",
    srcs = ["slowdown.cc"],
    hdrs = ["slowdown.h"],
    deps = [
        "//audit:distributions",
        "//audit:lab",
        "//audit:observations",
        "@conda//:abseil",
    ],
)
