load("//tools/bazel:layers.bzl", "cc_module")

cc_module(
    name = "code_diff",
    deps = [
        "//audit",
        "//audit/journals:alignment",
        "//platform:text",
        "//proto:snapshot",
    ],
)

cc_module(
    name = "history",
    deps = [
        ":stored_runs",
        "//audit/compare:fingerprint_diff",
        "//proto:history",
    ],
)

cc_module(
    name = "series",
    deps = [
        ":stored_runs",
        "//audit/compare:scalars",
        "//proto:timeline",
    ],
)

cc_module(
    name = "stored_runs",
    deps = [
        "//audit",
        "//audit/compare:fingerprint_diff",
        "//audit/kinds/resume:broken_run",
        "//audit/timeline:timelines",
        "//audit/verdict:diff_command",
        "//audit/verdict:headline",
        "//audit/verdict:observations",
        "//audit/verdict:obstacle",
        "//audit/verdict:repeat_audit",
        "//audit/verdict:run_summary",
        "//platform:text",
        "//proto:job_service",
    ],
)

cc_module(
    name = "patch_text",
    deps = [
        ":code_diff",
        "//platform:edits",
        "//proto:cause",
    ],
)

cc_module(
    name = "written_file",
    deps = [
        "//audit",
        "//platform:files",
        "//platform:json",
        "//proto:part",
        "//proto:results",
        "//recorder/trace:trace_format",
    ],
)
