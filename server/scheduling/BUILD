package(default_visibility = ["//visibility:public"])

cc_library(
    name = "scheduler",
    srcs = [
        "scheduler.cc",
        "scheduler_leases.cc",
    ],
    hdrs = ["scheduler.h"],
    deps = [
        ":job_secrets",
        ":queue",
        ":run_states",
        "//platform:enum_word",
        "//platform:limits",
        "//platform:proto_time",
        "//platform:text",
        "//platform:version",
        "//platform/crypto:sha256",
        "//proto:job",
        "//proto:worker_service",
        "//server/storage:store",
        "@conda//:abseil",
        "@conda//:protobuf",
    ],
)

cc_library(
    name = "queue",
    srcs = ["queue.cc"],
    hdrs = ["queue.h"],
    deps = [
        "//audit/job:gpus",
        "//platform:proto_time",
        "//platform:text",
        "//proto:job",
        "//proto:worker_service",
        "//server/storage:store",
        "@conda//:abseil",
    ],
)

cc_library(
    name = "run_states",
    srcs = ["run_states.cc"],
    hdrs = ["run_states.h"],
    deps = [
        ":queue",
        "//platform:proto_time",
        "//platform:text",
        "//proto:job",
        "//proto:worker_service",
        "@conda//:abseil",
    ],
)

cc_library(
    name = "job_secrets",
    srcs = ["job_secrets.cc"],
    hdrs = ["job_secrets.h"],
    deps = [
        "//audit/job:secrets",
        "//platform:files",
        "@conda//:abseil",
    ],
)

cc_library(
    name = "auditor",
    srcs = ["auditor.cc"],
    hdrs = ["auditor.h"],
    deps = [
        ":ownership",
        ":scheduler",
        "//audit",
        "//audit/kinds:planner",
        "//audit/timeline:timelines",
        "//platform:clock",
        "//recorder/trace:trace_reader",
        "//server/reports:job_reader",
        "//server/storage:run_files",
        "//server/storage:store",
        "@conda//:abseil",
    ],
)

cc_library(
    name = "ownership",
    srcs = ["ownership.cc"],
    hdrs = ["ownership.h"],
    deps = [
        "//platform:files",
        "//platform/crypto:random_id",
        "//platform/crypto:sha256",
        "@conda//:abseil",
    ],
)

exports_files(
    [
        "run_states.cc",
        "run_states.h",
        "scheduler.cc",
        "scheduler.h",
        "scheduler_leases.cc",
    ],
)
