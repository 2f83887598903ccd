package(default_visibility = ["//tests:__subpackages__"])

cc_test(
    name = "run_folder_test",
    size = "small",
    srcs = ["run_folder_test.cc"],
    deps = [
        "//platform:sha256",
        "//tests/support:fixtures",
        "//worker:data_digest",
        "//worker:run_folder",
        "@conda//:gtest",
    ],
)
