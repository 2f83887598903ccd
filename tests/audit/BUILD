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
