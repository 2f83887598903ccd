package(default_visibility = ["//visibility:public"])

cc_library(
    name = "core",
    hdrs = ["core.h"],
    deps = [
        ":waiters",
        "//server/auth:access",
        "//server/monitoring:event_log",
        "//server/monitoring:metrics",
        "//server/scheduling:scheduler",
        "//server/storage:retention",
        "//server/storage:run_files",
        "//server/storage:store",
    ],
)

cc_library(
    name = "ticker",
    srcs = ["ticker.cc"],
    hdrs = ["ticker.h"],
    deps = ["@conda//:abseil"],
)

cc_library(
    name = "waiters",
    srcs = ["waiters.cc"],
    hdrs = ["waiters.h"],
    deps = [
        ":ticker",
        "@conda//:abseil",
    ],
)
