load("//tools/bazel:layers.bzl", "cc_module")

cc_module(
    name = "job_reader",
    deps = [
        "//audit",
        "//audit/history",
        "//audit/history:code_diff",
        "//audit/history:patch_text",
        "//audit/history:series",
        "//audit/history:stored_runs",
        "//audit/history:written_file",
        "//audit/job:secrets",
        "//audit/report/sections:document",
        "//audit/verdict:source_lines",
        "//platform:kinds_of_file",
        "//platform:node_files",
        "//platform:secrets",
        "//platform:text",
        "//proto:job_service",
        "//server/auth:access",
        "//server/storage:run_files",
        "//server/storage:store",
    ],
)

cc_module(
    name = "notary",
    deps = [
        ":job_reader",
        ":pdf",
        "//audit/evidence:bag",
        "//audit/evidence:export",
        "//audit/evidence:sign_off",
        "//audit/evidence:statement",
        "//platform:proto_time",
        "//platform/crypto:signing",
        "//proto:evidence_service",
    ],
)

cc_module(
    name = "pdf",
    deps = [
        "//platform:files",
        "//platform:program",
        "//platform:text",
    ],
)
