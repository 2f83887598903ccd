package(default_visibility = ["//tests:__subpackages__"])

cc_test(
    name = "run_folder_test",
    size = "small",
    srcs = ["run_folder_test.cc"],
    deps = [
        "//platform/crypto:sha256",
        "//tests/support:fixtures",
        "//worker/inputs:data_digest",
        "//worker/workspace:run_folder",
        "@conda//:gtest",
    ],
)

cc_test(
    name = "probe_notes_test",
    size = "small",
    srcs = ["probe_notes_test.cc"],
    deps = [
        "//tests/support:fixtures",
        "//worker/probe:probe_notes",
        "@conda//:gtest",
    ],
)

cc_binary(
    name = "random_file_calls",
    testonly = True,
    srcs = ["random_file_calls.cc"],
    linkopts = ["-static"],
)
