load("//tools/bazel:layers.bzl", "cc_module")

cc_module(
    name = "scheduler",
    more_srcs = [
        "scheduler_leases.cc",
        "scheduler_reopening.cc",
    ],
    deps = [
        ":job_secrets",
        ":node_outcomes",
        ":queue",
        ":run_states",
        "//audit/job:nodes",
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
        ":seating",
        "//audit/job:gpus",
        "//audit/job:nodes",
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
        ":node_outcomes",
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
        "//audit/verdict:places",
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

cc_module(
    name = "seating",
    deps = [
        "//audit/job:gpus",
        "//audit/job:nodes",
        "//proto:worker_service",
    ],
)

cc_module(
    name = "node_outcomes",
    deps = [
        "//platform:follow_on_error",
        "//platform:node_files",
        "//platform/crypto:sha256",
        "//proto:run",
    ],
)
