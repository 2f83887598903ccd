package(default_visibility = ["//tests:__subpackages__"])

cc_test(
    name = "database_test",
    size = "small",
    srcs = ["database_test.cc"],
    deps = [
        "//server:database",
        "//tests/support:fixtures",
        "@conda//:gtest",
    ],
)

cc_test(
    name = "scheduler_test",
    size = "small",
    srcs = ["scheduler_test.cc"],
    deps = [
        "//server:run_files",
        "//server:scheduler",
        "//tests/support:fixtures",
        "@conda//:gtest",
    ],
)
