load("//tools/bazel:layers.bzl", "cc_module")

cc_module(
    name = "users_file",
    deps = ["//platform:files"],
)

cc_module(
    name = "yaml",
    deps = [
        "//platform:text",
        "@conda//:iconv",
        "@conda//:nlohmann_json",
        "@conda//:protobuf",
        "@conda//:re2",
        "@conda//:yaml_cpp",
    ],
)

cc_module(
    name = "spec_file",
    deps = [
        ":spec_values",
        ":users_file",
        ":yaml",
        "//platform:files",
        "//platform:text",
        "//proto:spec",
        "@conda//:yaml_cpp",
    ],
)

cc_module(
    name = "spec_values",
    deps = [
        "//platform:proto_time",
        "//platform:text",
        "//proto:spec",
    ],
)

cc_module(
    name = "baseline_file",
    deps = [
        ":users_file",
        ":yaml",
        "//audit/kinds/baseline:entries",
        "//platform:files",
        "//platform:text",
        "//proto:baseline",
    ],
)
