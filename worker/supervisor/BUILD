load("//tools/bazel:layers.bzl", "cc_module", "users")

package(default_visibility = users())

cc_module(
    name = "changing_calls",
    deps = [":checked"],
)

cc_module(name = "checked")

cc_module(
    name = "guard",
    deps = [
        ":changing_calls",
        ":checked",
        ":landlock",
        "//recorder/preload:file_log",
    ],
)

cc_module(
    name = "landlock",
    deps = [":checked"],
)

cc_module(name = "process_tree")

cc_module(name = "protocol")

cc_module(
    name = "view",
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
        ":checked",
        ":landlock",
        ":process_tree",
        ":protocol",
        ":restraint",
        ":slurm_task",
        ":together",
        ":view",
        "//recorder/preload:file_log",
    ],
)

cc_module(
    name = "restraint",
    deps = [
        ":changing_calls",
        ":checked",
        ":guard",
        ":landlock",
        ":protocol",
    ],
)

cc_module(
    name = "together",
    deps = [
        ":checked",
    ],
)

cc_module(
    name = "slurm_task",
    deps = [
        ":checked",
        ":process_tree",
        ":protocol",
        ":restraint",
        "//recorder/preload:file_log",
        "//recorder/preload:settings",
        "//recorder/session:contract",
    ],
)
