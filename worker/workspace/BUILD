load("//tools/bazel:layers.bzl", "cc_module")

cc_module(
    name = "caches",
    deps = [
        ":mirror",
        "//platform:files",
    ],
)

cc_module(
    name = "downloads",
    deps = [
        "//platform:files",
        "//platform/crypto:file_sha256",
        "@conda//:re2",
    ],
)

cc_module(
    name = "layer",
    deps = [
        "//platform:files",
        "//worker/supervisor:protocol",
    ],
)

cc_module(
    name = "left_files",
    deps = [
        "//platform:files",
        "//platform:text",
        "@conda//:re2",
    ],
)

cc_module(
    name = "metric_file",
    deps = ["//platform:files"],
)

cc_module(
    name = "mirror",
    deps = [
        "//platform:files",
        "//platform:kinds_of_file",
    ],
)

cc_module(
    name = "run_folder",
    deps = [
        ":layer",
        ":mirror",
        ":unpack",
        "//platform:files",
        "//proto:job",
        "//proto:snapshot",
        "//worker/supervisor:protocol",
    ],
)

cc_module(
    name = "site",
    deps = [
        ":run_folder",
        "//platform:files",
        "//platform:program",
        "//proto:job",
        "//worker/supervisor:protocol",
        "@conda//:re2",
    ],
)

cc_module(
    name = "unpack",
    deps = [
        "//platform:files",
        "//platform/crypto:sha256",
        "//proto:snapshot",
    ],
)

cc_module(
    name = "workspace",
    deps = [
        ":caches",
        ":layer",
        ":run_folder",
        ":site",
        "//platform:files",
        "//platform/crypto:sha256",
        "//proto:job",
        "//proto:snapshot",
        "@conda//:re2",
    ],
)

cc_module(
    name = "kept_files",
    deps = ["//platform:files"],
)

cc_module(
    name = "patched_files",
    deps = [
        ":workspace",
        "//platform:edits",
        "//proto:run",
    ],
)

cc_module(
    name = "real_writes",
    deps = ["//platform:files"],
)

cc_module(
    name = "rewound_files",
    deps = [
        ":layer",
        ":workspace",
        "//platform/crypto:file_sha256",
        "//proto:worker_service",
    ],
)
