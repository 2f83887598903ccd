load("//tools/bazel:embed.bzl", "embedded_text")

package(default_visibility = ["//visibility:public"])

cc_library(
    name = "admin",
    srcs = ["admin.cc"],
    hdrs = ["admin.h"],
    deps = [
        "//audit/evidence:log_chain",
        "//client/api:client",
        "//client/cli:command_line",
        "//client/terminal",
        "//platform:enum_word",
        "//platform:proto_time",
        "//platform:text",
        "@conda//:abseil",
    ],
)

cc_library(
    name = "audits",
    srcs = ["audits.cc"],
    hdrs = ["audits.h"],
    deps = [
        ":follow",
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
        "//client/terminal:interrupts",
        "//platform:files",
        "//platform:text",
        "//platform/crypto:sha256",
        "//proto:baseline",
        "@conda//:abseil",
    ],
)

cc_library(
    name = "evidence",
    srcs = ["evidence.cc"],
    hdrs = ["evidence.h"],
    deps = [
        ":exported",
        "//audit/evidence:sign_off",
        "//audit/report/sections:findings",
        "//client/api:client",
        "//client/cli:command_line",
        "//client/spec:users_file",
        "//client/terminal",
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
        "//platform:text",
        "//platform/crypto:signing",
        "//proto:evidence",
        "@conda//:abseil",
    ],
)

cc_library(
    name = "follow",
    srcs = ["follow.cc"],
    hdrs = ["follow.h"],
    deps = [
        "//audit/report/formats:junit",
        "//audit/report/formats:text",
        "//audit/report/sections:findings",
        "//client/api:client",
        "//client/cli:command_line",
        "//client/spec:users_file",
        "//client/terminal",
        "//client/terminal:progress",
        "@conda//:abseil",
    ],
)

cc_library(
    name = "init",
    srcs = ["init.cc"],
    hdrs = ["init.h"],
    deps = [
        ":first_spec_yaml",
        "//client/cli:command_line",
        "//client/spec:users_file",
        "//client/terminal",
        "//platform:json",
        "//platform:text",
        "//proto:spec",
        "//proto:spec_schema_json",
        "@conda//:abseil",
        "@conda//:yaml_cpp",
    ],
)

cc_library(
    name = "python_script",
    srcs = ["python_script.cc"],
    hdrs = ["python_script.h"],
    deps = [
        "//client/cli:command_line",
        "//platform:files",
        "@conda//:abseil",
    ],
)

cc_library(
    name = "queries",
    srcs = ["queries.cc"],
    hdrs = ["queries.h"],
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
        "@conda//:abseil",
    ],
)

cc_library(
    name = "send",
    srcs = ["send.cc"],
    hdrs = ["send.h"],
    deps = [
        ":python_script",
        ":queries",
        "//client/api:client",
        "//client/cli:command_line",
        "//client/terminal",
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
        ":follow",
        "//audit/history:stored_runs",
        "//audit/report/formats",
        "//client/api:client",
        "//client/cli:command_line",
        "//client/spec:users_file",
        "//client/terminal",
        "//client/terminal:interrupts",
        "//platform:program",
        "@conda//:abseil",
    ],
)

cc_library(
    name = "verify",
    srcs = ["verify.cc"],
    hdrs = ["verify.h"],
    deps = [
        ":exported",
        "//audit/evidence:saved_weights",
        "//audit/evidence:weights_match",
        "//audit/report/formats:text",
        "//audit/report/sections:findings",
        "//client/cli:command_line",
        "//client/spec:users_file",
        "//client/terminal",
        "//platform:text",
        "@conda//:abseil",
    ],
)

embedded_text(
    name = "first_spec_yaml",
    src = "first_spec.yaml",
)
