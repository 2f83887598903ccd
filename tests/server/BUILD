package(default_visibility = ["//tests:__subpackages__"])

cc_test(
    name = "database_test",
    size = "small",
    srcs = ["database_test.cc"],
    deps = [
        "//server/storage:database",
        "//tests/support:fixtures",
        "@conda//:gtest",
    ],
)

cc_test(
    name = "scheduler_test",
    size = "small",
    srcs = ["scheduler_test.cc"],
    deps = [
        "//server/scheduling:scheduler",
        "//server/storage:run_files",
        "//tests/support:fixtures",
        "@conda//:gtest",
    ],
)

cc_test(
    name = "simulation_test",
    size = "small",
    srcs = ["simulation_test.cc"],
    deps = [
        "//audit/job:nodes",
        "//platform:node_files",
        "//server/scheduling:scheduler",
        "//tests/support:fixtures",
        "@conda//:abseil",
        "@conda//:gtest",
    ],
)

# A scheduler that takes word of any attempt at a run for the present one's.
genrule(
    name = "planted_bug",
    srcs = ["//server/scheduling:run_states.cc"],
    outs = ["faulty_run_states.cc"],
    cmd = "sed 's/ && run.attempt() == lease.attempt()//' $< >$@ && ! cmp -s $< $@",
)

cc_test(
    name = "planted_bug_test",
    size = "small",
    srcs = [
        "simulation_test.cc",
        ":faulty_run_states.cc",
        "//server/scheduling:run_states.h",
        "//server/scheduling:scheduler.cc",
        "//server/scheduling:scheduler.h",
        "//server/scheduling:scheduler_leases.cc",
        "//server/scheduling:scheduler_reopening.cc",
    ],
    local_defines = ["PLANTED_BUG"],
    tags = ["generated"],
    deps = [
        "//audit/job:nodes",
        "//audit/job:secrets",
        "//platform:enum_word",
        "//platform:limits",
        "//platform:node_files",
        "//platform:version",
        "//platform/crypto:random_id",
        "//proto:job_service",
        "//server/scheduling:job_secrets",
        "//server/scheduling:node_outcomes",
        "//server/scheduling:queue",
        "//server/storage:store",
        "//tests/support:fixtures",
        "@conda//:abseil",
        "@conda//:gtest",
    ],
)
