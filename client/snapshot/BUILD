package(default_visibility = ["//visibility:public"])

cc_library(
    name = "snapshot",
    srcs = ["snapshot.cc"],
    hdrs = ["snapshot.h"],
    deps = [
        ":git",
        ":listing",
        "//client/api:client",
        "//platform:files",
        "//platform:limits",
        "//platform:text",
        "//platform/crypto:sha256",
        "//platform/net:rpc",
        "@conda//:abseil",
    ],
)

cc_library(
    name = "listing",
    srcs = ["listing.cc"],
    hdrs = ["listing.h"],
    deps = [
        ":git",
        ":ignore_rules",
        "//client/terminal",
        "//platform:files",
        "//platform:kinds_of_file",
        "//platform:limits",
        "//platform:text",
        "//proto:snapshot",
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
