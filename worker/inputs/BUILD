load("//tools/bazel:layers.bzl", "cc_module")

cc_module(
    name = "data_digest",
    deps = [
        "//platform:files",
        "//platform/crypto:file_sha256",
        "//platform/crypto:sha256",
    ],
)

cc_module(
    name = "file_use",
    deps = [
        "//platform:files",
        "//platform:kinds_of_file",
        "//platform:proto_time",
        "//platform:text",
        "//proto:job",
        "//proto:snapshot",
        "//recorder/preload:file_log",
        "//worker/workspace:mirror",
        "//worker/workspace:run_folder",
        "@conda//:re2",
    ],
)

cc_module(
    name = "input_digests",
    deps = [
        ":data_digest",
        ":file_use",
        "//platform:secrets",
        "//platform:text",
    ],
)
