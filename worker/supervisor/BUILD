package(default_visibility = ["//visibility:public"])

cc_library(
    name = "changing_calls",
    srcs = ["changing_calls.cc"],
    hdrs = ["changing_calls.h"],
    deps = [":checked"],
)

cc_library(
    name = "checked",
    hdrs = ["checked.h"],
)

cc_library(
    name = "guard",
    srcs = ["guard.cc"],
    hdrs = ["guard.h"],
    deps = [
        ":changing_calls",
        ":checked",
        ":landlock",
        "//recorder/preload:file_log",
    ],
)

cc_library(
    name = "landlock",
    srcs = ["landlock.cc"],
    hdrs = ["landlock.h"],
    deps = [":checked"],
)

cc_library(
    name = "process_tree",
    srcs = ["process_tree.cc"],
    hdrs = ["process_tree.h"],
)

cc_library(
    name = "protocol",
    hdrs = ["protocol.h"],
)

cc_library(
    name = "view",
    srcs = ["view.cc"],
    hdrs = ["view.h"],
    deps = [
        ":checked",
        ":protocol",
    ],
)

# It needs nothing but libc, so that it starts at once and has one thread.
cc_binary(
    name = "twinrun-supervisor",
    srcs = ["main.cc"],
    linkopts = [
        "-static-libstdc++",
        "-static-libgcc",
    ],
    deps = [
        ":changing_calls",
        ":checked",
        ":guard",
        ":landlock",
        ":process_tree",
        ":protocol",
        ":view",
        "//recorder/preload:file_log",
    ],
)
