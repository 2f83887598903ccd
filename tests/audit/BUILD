package(default_visibility = ["//tests:__subpackages__"])

cc_test(
    name = "repeat_audit_test",
    size = "small",
    srcs = ["repeat_audit_test.cc"],
    deps = [
        "//audit:spec",
        "//audit/kinds/check:check_audit",
        "//audit/report:text",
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
        "//audit:minimise",
        "//audit/blame:alignment",
        "//audit/blame:suspects",
        "//audit/diagnose:slowdown",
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
        "//audit:spec",
        "//audit/kinds/check:check_audit",
        "//tests/support:fixtures",
        "@conda//:abseil",
        "@conda//:gtest",
    ],
)

cc_binary(
    name = "statistics",
    testonly = True,
    srcs = ["statistics.cc"],
    deps = [
        "//audit/seeds:statistics",
        "@conda//:abseil",
        "@conda//:protobuf",
    ],
)

cc_test(
    name = "baseline_test",
    size = "small",
    srcs = ["baseline_test.cc"],
    deps = [
        "//audit/baseline:bits",
        "//audit/baseline:bits_comparison",
        "//audit/history:code_diff",
        "//audit/history:series",
        "//tests/support:fixtures",
        "@conda//:abseil",
        "@conda//:gtest",
    ],
)

cc_test(
    name = "seeds_test",
    size = "small",
    srcs = ["seeds_test.cc"],
    deps = [
        "//audit:spec",
        "//audit/report:text",
        "//audit/seeds:metric_text",
        "//audit/seeds:plan",
        "//audit/seeds:seeds_audit",
        "//tests/support:fixtures",
        "@conda//:abseil",
        "@conda//:gtest",
    ],
)

cc_test(
    name = "report_test",
    size = "small",
    srcs = ["report_test.cc"],
    deps = [
        "//audit:secrets",
        "//audit/report:axis",
        "//audit/report:csv",
        "//audit/report:markdown",
        "//audit/timeline:thinned_series",
        "//tests/support:fixtures",
        "@conda//:gtest",
    ],
)

cc_test(
    name = "results_test",
    size = "small",
    srcs = ["results_test.cc"],
    deps = [
        "//audit:stream_comparison",
        "//audit/compare:evaluation",
        "//audit/compare:printed",
        "//audit/compare:result_files",
        "//tests/support:fixtures",
        "@conda//:abseil",
        "@conda//:gtest",
    ],
)
