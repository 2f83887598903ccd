package(default_visibility = ["//tests:__subpackages__"])

cc_test(
    name = "input_test",
    size = "small",
    srcs = ["input_test.cc"],
    deps = [
        "//client:ignore_rules",
        "//client:progress",
        "//client:spec_file",
        "//tests/support:fixtures",
        "@conda//:gtest",
        "@conda//:protobuf",
    ],
)

cc_test(
    name = "baseline_file_test",
    size = "small",
    srcs = ["baseline_file_test.cc"],
    deps = [
        "//audit/kinds/baseline:entries",
        "//client:baseline_file",
        "//tests/support:fixtures",
        "@conda//:abseil",
        "@conda//:gtest",
        "@conda//:protobuf",
    ],
)
