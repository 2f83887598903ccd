load("//tools/bazel:embed.bzl", "embedded_text")
load("//tools/bazel:layers.bzl", "cc_module")

cc_module(
    name = "admin",
    deps = [
        "//audit/evidence:log_chain",
        "//client/api:client",
        "//client/cli:command_line",
        "//client/terminal",
        "//platform:enum_word",
        "//platform:proto_time",
        "//platform:text",
    ],
)

cc_module(
    name = "audits",
    deps = [
        ":follow",
        ":patch_file",
        ":sides",
        "//audit/job:secrets",
        "//audit/kinds:spec",
        "//audit/kinds/baseline:entries",
        "//client/api:client",
        "//client/cli:command_line",
        "//client/snapshot",
        "//client/spec:baseline_file",
        "//client/spec:spec_file",
        "//client/spec:spec_values",
        "//client/spec:users_file",
        "//client/terminal",
        "//platform:files",
        "//platform:text",
        "//platform/crypto:sha256",
        "//proto:baseline",
    ],
)

cc_module(
    name = "evidence",
    deps = [
        ":exported",
        "//audit/evidence:sign_off",
        "//audit/report/sections:findings",
        "//client/api:client",
        "//client/cli:command_line",
        "//client/spec:users_file",
        "//client/terminal",
        "//platform:text",
    ],
)

cc_module(
    name = "exported",
    deps = [
        "//audit/evidence:archives",
        "//audit/evidence:bag",
        "//audit/evidence:verification",
        "//platform:text",
        "//platform/crypto:signing",
        "//proto:evidence",
    ],
)

cc_module(
    name = "follow",
    deps = [
        "//audit/report/formats:junit",
        "//audit/report/formats:text",
        "//audit/report/sections:findings",
        "//audit/verdict:headline",
        "//client/api:client",
        "//client/cli:command_line",
        "//client/spec:users_file",
        "//client/terminal",
        "//client/terminal:interrupts",
        "//client/terminal:progress",
    ],
)

cc_module(
    name = "init",
    deps = [
        ":first_spec_yaml",
        "//client/cli:command_line",
        "//client/spec:users_file",
        "//client/terminal",
        "//platform:json",
        "//platform:text",
        "//proto:spec",
        "//proto:spec_schema_json",
        "@conda//:yaml_cpp",
    ],
)

cc_module(
    name = "python_script",
    deps = [
        "//client/cli:command_line",
        "//platform:files",
    ],
)

cc_module(
    name = "queries",
    deps = [
        ":follow",
        ":show",
        "//audit/job:gpus",
        "//client/api:client",
        "//client/cli:command_line",
        "//client/terminal",
        "//platform:enum_word",
        "//platform:proto_time",
        "//platform:text",
        "//platform/crypto:file_sha256",
    ],
)

cc_module(
    name = "send",
    deps = [
        ":python_script",
        ":queries",
        "//client/api:client",
        "//client/cli:command_line",
        "//client/terminal",
        "//platform:files",
        "//platform:json",
    ],
)

cc_module(
    name = "show",
    deps = [
        ":follow",
        "//audit/history:stored_runs",
        "//audit/report/formats",
        "//client/api:client",
        "//client/cli:command_line",
        "//client/spec:users_file",
        "//client/terminal",
        "//client/terminal:interrupts",
        "//platform:program",
    ],
)

cc_module(
    name = "verify",
    deps = [
        ":exported",
        "//audit/evidence:saved_weights",
        "//audit/evidence:weights_match",
        "//audit/report/formats:text",
        "//audit/report/sections:findings",
        "//client/cli:command_line",
        "//client/spec:users_file",
        "//client/terminal",
        "//platform:json",
        "//platform:text",
    ],
)

embedded_text(
    name = "first_spec_yaml",
    src = "first_spec.yaml",
)

cc_module(
    name = "patch_file",
    deps = [
        "//audit/history:patch_text",
        "//client/spec:users_file",
        "//platform:files",
        "//platform:text",
        "//proto:report",
    ],
)

cc_module(
    name = "recheck",
    deps = [
        ":audits",
        ":follow",
        ":import_record",
        "//audit/kinds:spec",
        "//client/api:client",
        "//client/cli:command_line",
        "//platform:text",
    ],
)

cc_module(
    name = "import_record",
    deps = [
        ":exported",
        "//client/api:client",
        "//client/snapshot",
        "//platform:files",
        "//platform:json",
        "//platform:text",
        "//platform/crypto:random_id",
        "//platform/net:rpc",
        "//recorder/trace:trace_format",
    ],
)

cc_module(
    name = "sides",
    deps = [
        "//audit/history:stored_runs",
        "//audit/verdict:diff_command",
        "//client/api:client",
        "//client/snapshot",
        "//client/snapshot:revision",
        "//platform:files",
        "@conda//:re2",
    ],
)
