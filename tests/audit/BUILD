package(default_visibility = ["//tests:__subpackages__"])

cc_test(
    name = "repeat_audit_test",
    size = "small",
    srcs = ["repeat_audit_test.cc"],
    deps = [
        "//audit:check_audit",
        "//audit:spec",
        "//audit:text_report",
        "//tests/support:fixtures",
        "@conda//:abseil",
        "@conda//:gtest",
    ],
)

cc_test(
    name = "blame_test",
    size = "small",
    srcs = ["blame_test.cc"],
    deps = [
        "//audit:blame/alignment",
        "//audit:blame/suspects",
        "//audit:diagnose/slowdown",
        "//audit:minimise",
        "//tests/support:fixtures",
        "@conda//:abseil",
        "@conda//:gtest",
    ],
)

cc_test(
    name = "explanation_test",
    size = "small",
    srcs = ["explanation_test.cc"],
    deps = [
        "//audit:check_audit",
        "//audit:spec",
        "//tests/support:fixtures",
        "@conda//:abseil",
        "@conda//:gtest",
    ],
)
