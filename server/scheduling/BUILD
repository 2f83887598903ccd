load("//tools/bazel:layers.bzl", "cc_module")

cc_module(
    name = "scheduler",
    more_srcs = [
        "scheduler_leases.cc",
        "scheduler_reopening.cc",
    ],
    deps = [
        ":job_secrets",
        ":queue",
        ":run_states",
        "//audit/job:secrets",
        "//platform:enum_word",
        "//platform:limits",
        "//platform:proto_time",
        "//platform:text",
        "//platform:version",
        "//platform/crypto:random_id",
        "//platform/crypto:sha256",
        "//proto:job",
        "//proto:job_service",
        "//proto:worker_service",
        "//server/storage:store",
        "@conda//:protobuf",
    ],
)

cc_module(
    name = "queue",
    deps = [
        "//audit/job:gpus",
        "//platform:proto_time",
        "//platform:text",
        "//proto:job",
        "//proto:worker_service",
        "//server/storage:store",
    ],
)

cc_module(
    name = "run_states",
    deps = [
        ":queue",
        "//platform:proto_time",
        "//platform:text",
        "//proto:job",
        "//proto:worker_service",
    ],
)

cc_module(
    name = "job_secrets",
    deps = [
        "//audit/job:secrets",
        "//platform:files",
    ],
)

cc_module(
    name = "auditor",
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
    ],
)

cc_module(
    name = "ownership",
    deps = [
        "//platform:files",
        "//platform/crypto:random_id",
        "//platform/crypto:sha256",
    ],
)

exports_files(
    [
        "run_states.cc",
        "run_states.h",
        "scheduler.cc",
        "scheduler.h",
        "scheduler_leases.cc",
        "scheduler_reopening.cc",
    ],
)
