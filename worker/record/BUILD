load("//tools/bazel:layers.bzl", "cc_module")

cc_module(
    name = "spool",
    deps = [
        "//platform:files",
        "//platform:json",
        "//platform:proto_time",
        "//platform/crypto:random_id",
        "//platform/crypto:sha256",
        "//proto:part",
        "@conda//:re2",
    ],
)

cc_module(
    name = "written_files",
    deps = [
        "//platform:clock",
        "//platform:files",
        "//platform:kinds_of_file",
        "//platform:text",
        "//platform/crypto:file_sha256",
        "//proto:part",
        "//recorder/preload:file_log",
        "//worker/inputs:file_use",
        "//worker/supervisor:process_tree",
    ],
)

cc_module(
    name = "loaded_files",
    deps = [
        ":spool",
        ":written_files",
        "//platform/crypto:file_sha256",
        "//worker/inputs:file_use",
    ],
)

cc_module(
    name = "saved_states",
    deps = [
        ":spool",
        ":written_files",
        "//platform/crypto:file_sha256",
        "@conda//:re2",
    ],
)

cc_module(
    name = "part_watch",
    deps = [
        ":loaded_files",
        ":saved_states",
        ":spool",
        ":written_files",
        "//platform:clock",
        "//platform:json",
        "//platform:proto_time",
        "//platform:secrets",
        "//platform:version",
        "//platform/crypto:file_sha256",
        "//proto:snapshot",
        "//recorder/preload:file_log",
        "//worker/inputs:input_digests",
        "//worker/machine",
        "//worker/output:run_output",
        "//worker/output:run_secrets",
        "//worker/probe:attachment",
        "//worker/probe:host_logs",
        "//worker/probe:launch",
        "//worker/probe:probe_notes",
        "//worker/process",
    ],
)

cc_module(
    name = "launched_part",
    deps = [
        "//platform:files",
        "//proto:probe",
        "//proto:worker_service",
        "//recorder/session:contract",
        "//worker/process",
        "//worker/workspace:run_folder",
    ],
)
