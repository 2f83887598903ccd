package(default_visibility = ["//tests:__subpackages__"])

cc_test(
    name = "repeat_audit_test",
    size = "small",
    srcs = ["repeat_audit_test.cc"],
    deps = [
        "//audit/kinds:spec",
        "//audit/kinds/check:check_audit",
        "//audit/report/formats:text",
        "//audit/verdict:obstacle",
        "//platform:version",
        "//tests/support:fixtures",
        "@conda//:abseil",
        "@conda//:gtest",
    ],
)

cc_test(
    name = "causes_test",
    size = "small",
    srcs = ["causes_test.cc"],
    deps = [
        "//audit/causes:catalogue",
        "//audit/causes:suspects",
        "//audit/journals:alignment",
        "//audit/kinds/diagnose:slowdown",
        "//audit/planning:minimise",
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
        "//audit/kinds:spec",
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
        "//audit/statistics",
        "@conda//:abseil",
        "@conda//:protobuf",
    ],
)

cc_test(
    name = "baseline_test",
    size = "small",
    srcs = ["baseline_test.cc"],
    deps = [
        "//audit/history:code_diff",
        "//audit/history:series",
        "//audit/kinds/baseline:bits",
        "//audit/kinds/baseline:bits_comparison",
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
        "//audit/kinds:spec",
        "//audit/kinds/seeds:metric_text",
        "//audit/kinds/seeds:plan",
        "//audit/kinds/seeds:seeds_audit",
        "//audit/report/formats:text",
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
        "//audit/job:secrets",
        "//audit/report/formats:csv",
        "//audit/report/formats:markdown",
        "//audit/report/plots:axis",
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
        "//audit/compare:evaluation",
        "//audit/compare:printed",
        "//audit/compare:result_files",
        "//audit/compare:stream_comparison",
        "//tests/support:fixtures",
        "@conda//:abseil",
        "@conda//:gtest",
    ],
)

cc_test(
    name = "windows_test",
    size = "small",
    srcs = ["windows_test.cc"],
    deps = [
        "//audit/kinds/record:windows",
        "@conda//:gtest",
    ],
)

cc_test(
    name = "sketches_test",
    size = "small",
    srcs = ["sketches_test.cc"],
    deps = [
        "//audit/kinds/diff/values:sketches",
        "//audit/kinds/diff/values:tensor_sets",
        "@conda//:gtest",
    ],
)
