package(default_visibility = ["//tests:__subpackages__"])

cc_test(
    name = "run_folder_test",
    size = "small",
    srcs = ["run_folder_test.cc"],
    deps = [
        "//platform/crypto:sha256",
        "//tests/support:fixtures",
        "//worker/workspace:data_digest",
        "//worker/workspace:run_folder",
        "@conda//:gtest",
    ],
)
