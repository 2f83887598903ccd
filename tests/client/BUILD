package(default_visibility = ["//tests:__subpackages__"])

cc_test(
    name = "input_test",
    size = "small",
    srcs = ["input_test.cc"],
    deps = [
        "//client/snapshot:ignore_rules",
        "//client/spec:spec_file",
        "//client/terminal:progress",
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
        "//client/spec:baseline_file",
        "//tests/support:fixtures",
        "@conda//:abseil",
        "@conda//:gtest",
        "@conda//:protobuf",
    ],
)
