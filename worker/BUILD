load("//tools/bazel:layers.bzl", "cc_module")

cc_module(
    name = "execution",
    more_srcs = ["execution_phases.cc"],
    deps = [
        ":job_memory",
        ":run_watch",
        "//platform:clock",
        "//platform:files",
        "//platform:proto_time",
        "//platform:secrets",
        "//platform:text",
        "//platform:unknown_fields",
        "//platform:version",
        "//proto:worker_service",
        "//recorder/preload:file_log",
        "//recorder/trace:trace_format",
        "//worker/inputs:file_use",
        "//worker/inputs:input_digests",
        "//worker/machine",
        "//worker/machine:cpu_load",
        "//worker/machine:given_gpus",
        "//worker/nodes:file_exchange",
        "//worker/nodes:other_nodes",
        "//worker/nodes:rendezvous",
        "//worker/output:run_output",
        "//worker/output:run_secrets",
        "//worker/output:server_link",
        "//worker/probe:attachment",
        "//worker/probe:host_logs",
        "//worker/probe:installation",
        "//worker/probe:launch",
        "//worker/probe:probe_notes",
        "//worker/probe:result_reader",
        "//worker/record:launched_part",
        "//worker/workspace:left_files",
        "//worker/workspace:metric_file",
        "//worker/workspace:patched_files",
        "//worker/workspace:rewound_files",
    ],
)

cc_module(
    name = "run_watch",
    deps = [
        "//platform:clock",
        "//platform:proto_time",
        "//platform:text",
        "//proto:run",
        "//proto:spec",
        "//worker/nodes:other_nodes",
        "//worker/output:run_output",
        "//worker/probe:probe_notes",
        "//worker/process",
    ],
)

cc_module(
    name = "worker",
    deps = [
        ":execution",
        "//platform:clock",
        "//platform:files",
        "//platform:program",
        "//platform:text",
        "//platform:version",
        "//platform/net:address",
        "//proto:fingerprint",
        "//worker/machine",
        "//worker/probe:installation",
    ],
)

cc_module(
    name = "job_memory",
    deps = [
        "//platform:files",
        "//proto:run",
        "//worker/workspace:downloads",
        "//worker/workspace:kept_files",
        "//worker/workspace:real_writes",
    ],
)
