load("//tools/bazel:embed.bzl", "embedded_text")

package(default_visibility = ["//visibility:public"])

cc_library(
    name = "admin",
    srcs = ["admin.cc"],
    hdrs = ["admin.h"],
    deps = [
        ":client",
        ":command_line",
        ":terminal",
        "//audit/evidence:log_chain",
        "//platform:enum_word",
        "//platform:proto_time",
        "//platform:text",
        "@conda//:abseil",
    ],
)

cc_library(
    name = "arguments",
    srcs = ["arguments.cc"],
    hdrs = ["arguments.h"],
    copts = ["-O0"],
    deps = [
        ":command_line",
        ":command_tree",
        ":spec_values",
        ":terminal",
        "@conda//:abseil",
    ],
)

cc_library(
    name = "baseline_file",
    srcs = ["baseline_file.cc"],
    hdrs = ["baseline_file.h"],
    deps = [
        ":users_file",
        ":yaml",
        "//audit/kinds/baseline:entries",
        "//platform:files",
        "//platform:text",
        "//proto:baseline",
        "@conda//:abseil",
    ],
)

cc_library(
    name = "client",
    srcs = ["client.cc"],
    hdrs = ["client.h"],
    deps = [
        "//platform:address",
        "//platform:files",
        "//platform:random_id",
        "//platform:rpc",
        "//platform:text",
        "//proto:admin_service",
        "//proto:evidence_service",
        "//proto:job_service",
        "@conda//:abseil",
        "@conda//:grpc",
    ],
)

cc_library(
    name = "command_line",
    hdrs = ["command_line.h"],
    deps = [
        "//platform:address",
        "//platform:limits",
        "@conda//:abseil",
    ],
)

cc_library(
    name = "command_tree",
    srcs = ["command_tree.cc"],
    hdrs = ["command_tree.h"],
    copts = ["-O0"],
    deps = [
        ":command_line",
        ":spec_flags",
        ":spec_values",
        "//platform:version",
        "@conda//:abseil",
        "@conda//:cli11",
    ],
)

cc_library(
    name = "commands",
    srcs = ["commands.cc"],
    hdrs = ["commands.h"],
    deps = [
        ":baseline_file",
        ":client",
        ":command_line",
        ":follow",
        ":interrupts",
        ":snapshot",
        ":spec_file",
        ":spec_values",
        ":terminal",
        ":users_file",
        "//audit/job:secrets",
        "//audit/kinds:spec",
        "//audit/kinds/baseline:entries",
        "//platform:files",
        "//platform:sha256",
        "//platform:text",
        "//proto:baseline",
        "@conda//:abseil",
    ],
)

cc_library(
    name = "completions",
    srcs = ["completions.cc"],
    hdrs = ["completions.h"],
    deps = [
        ":twinrun_bash",
        ":twinrun_fish",
        ":twinrun_zsh",
    ],
)

cc_library(
    name = "endpoint",
    srcs = ["endpoint.cc"],
    hdrs = ["endpoint.h"],
    deps = [
        ":command_line",
        ":users_file",
        "//platform:address",
        "@conda//:abseil",
    ],
)

cc_library(
    name = "evidence",
    srcs = ["evidence.cc"],
    hdrs = ["evidence.h"],
    deps = [
        ":client",
        ":command_line",
        ":exported",
        ":terminal",
        ":users_file",
        "//audit/evidence:sign_off",
        "//audit/report/sections:findings",
        "//platform:text",
        "@conda//:abseil",
    ],
)

cc_library(
    name = "exported",
    srcs = ["exported.cc"],
    hdrs = ["exported.h"],
    deps = [
        "//audit/evidence:archives",
        "//audit/evidence:bag",
        "//audit/evidence:verification",
        "//platform:signing",
        "//platform:text",
        "//proto:evidence",
        "@conda//:abseil",
    ],
)

cc_library(
    name = "follow",
    srcs = ["follow.cc"],
    hdrs = ["follow.h"],
    deps = [
        ":client",
        ":command_line",
        ":progress",
        ":terminal",
        ":users_file",
        "//audit/report/formats:junit",
        "//audit/report/formats:text",
        "//audit/report/sections:findings",
        "@conda//:abseil",
    ],
)

cc_library(
    name = "git",
    srcs = ["git.cc"],
    hdrs = ["git.h"],
    deps = [
        "//platform:files",
        "//platform:program",
        "@conda//:abseil",
    ],
)

cc_library(
    name = "ignore_rules",
    srcs = ["ignore_rules.cc"],
    hdrs = ["ignore_rules.h"],
    deps = ["@conda//:abseil"],
)

cc_library(
    name = "init",
    srcs = ["init.cc"],
    hdrs = ["init.h"],
    deps = [
        ":command_line",
        ":first_spec_yaml",
        ":terminal",
        ":users_file",
        "//platform:json",
        "//platform:text",
        "//proto:spec",
        "//proto:spec_schema_json",
        "@conda//:abseil",
        "@conda//:yaml_cpp",
    ],
)

cc_library(
    name = "interrupts",
    srcs = ["interrupts.cc"],
    hdrs = ["interrupts.h"],
)

cc_library(
    name = "progress",
    srcs = ["progress.cc"],
    hdrs = ["progress.h"],
    deps = [
        ":terminal",
        "//platform:proto_time",
        "//platform:text",
        "//proto:job",
        "@conda//:abseil",
    ],
)

cc_library(
    name = "python_script",
    srcs = ["python_script.cc"],
    hdrs = ["python_script.h"],
    deps = [
        ":command_line",
        "//platform:files",
        "@conda//:abseil",
    ],
)

cc_library(
    name = "queries",
    srcs = ["queries.cc"],
    hdrs = ["queries.h"],
    deps = [
        ":client",
        ":command_line",
        ":follow",
        ":show",
        ":terminal",
        "//audit/job:gpus",
        "//platform:enum_word",
        "//platform:proto_time",
        "//platform:text",
        "@conda//:abseil",
    ],
)

cc_library(
    name = "send",
    srcs = ["send.cc"],
    hdrs = ["send.h"],
    deps = [
        ":client",
        ":command_line",
        ":python_script",
        ":queries",
        ":terminal",
        "//platform:files",
        "//platform:json",
        "@conda//:abseil",
    ],
)

cc_library(
    name = "show",
    srcs = ["show.cc"],
    hdrs = ["show.h"],
    deps = [
        ":client",
        ":command_line",
        ":follow",
        ":interrupts",
        ":terminal",
        ":users_file",
        "//audit/history:stored_runs",
        "//audit/report/formats",
        "//platform:program",
        "@conda//:abseil",
    ],
)

cc_library(
    name = "snapshot",
    srcs = ["snapshot.cc"],
    hdrs = ["snapshot.h"],
    deps = [
        ":client",
        ":git",
        ":listing",
        "//platform:files",
        "//platform:limits",
        "//platform:rpc",
        "//platform:sha256",
        "//platform:text",
        "@conda//:abseil",
    ],
)

cc_library(
    name = "spec_file",
    srcs = ["spec_file.cc"],
    hdrs = ["spec_file.h"],
    deps = [
        ":spec_values",
        ":users_file",
        ":yaml",
        "//platform:files",
        "//platform:text",
        "//proto:spec",
        "@conda//:abseil",
        "@conda//:yaml_cpp",
    ],
)

cc_library(
    name = "spec_flags",
    hdrs = ["spec_flags.h"],
)

cc_library(
    name = "spec_values",
    srcs = ["spec_values.cc"],
    hdrs = ["spec_values.h"],
    deps = [
        "//platform:proto_time",
        "//platform:text",
        "//proto:spec",
        "@conda//:abseil",
    ],
)

cc_library(
    name = "terminal",
    srcs = ["terminal.cc"],
    hdrs = ["terminal.h"],
    deps = [
        "//platform:json",
        "//platform:proto_time",
        "//platform:text",
    ],
)

cc_library(
    name = "users_file",
    srcs = ["users_file.cc"],
    hdrs = ["users_file.h"],
    deps = [
        "//platform:files",
        "@conda//:abseil",
    ],
)

cc_library(
    name = "verify",
    srcs = ["verify.cc"],
    hdrs = ["verify.h"],
    deps = [
        ":command_line",
        ":exported",
        ":terminal",
        ":users_file",
        "//audit/evidence:saved_weights",
        "//audit/evidence:weights_match",
        "//audit/report/formats:text",
        "//audit/report/sections:findings",
        "//platform:text",
        "@conda//:abseil",
    ],
)

cc_library(
    name = "yaml",
    srcs = ["yaml.cc"],
    hdrs = ["yaml.h"],
    deps = [
        "//platform:text",
        "@conda//:abseil",
        "@conda//:protobuf",
        "@conda//:re2",
        "@conda//:yaml_cpp",
    ],
)

embedded_text(
    name = "twinrun_bash",
    src = "completions/twinrun.bash",
)

embedded_text(
    name = "twinrun_fish",
    src = "completions/twinrun.fish",
)

embedded_text(
    name = "twinrun_zsh",
    src = "completions/twinrun.zsh",
)

embedded_text(
    name = "first_spec_yaml",
    src = "first_spec.yaml",
)

cc_binary(
    name = "twinrun",
    srcs = ["main.cc"],
    deps = [
        ":admin",
        ":arguments",
        ":client",
        ":command_line",
        ":commands",
        ":completions",
        ":endpoint",
        ":evidence",
        ":init",
        ":interrupts",
        ":python_script",
        ":queries",
        ":send",
        ":show",
        ":terminal",
        ":verify",
        "//audit/job:gpus",
        "//platform:text",
        "//server",
        "//server/storage:backup",
        "//worker",
        "//worker:installation",
        "@conda//:abseil",
        "@conda//:openssl",
    ],
)

filegroup(
    name = "scripts",
    srcs = glob([
        "demo/*.py",
        "selftest/**/*.py",
        "trackers/*.py",
    ]),
)

cc_library(
    name = "listing",
    srcs = ["listing.cc"],
    hdrs = ["listing.h"],
    deps = [
        ":git",
        ":ignore_rules",
        ":terminal",
        "//platform:files",
        "//platform:kinds_of_file",
        "//platform:limits",
        "//platform:text",
        "//proto:snapshot",
        "@conda//:abseil",
    ],
)
