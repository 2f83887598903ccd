load("//tools/bazel:layers.bzl", "cc_module", "users")

package(default_visibility = users())

cc_library(
    name = "settings",
    hdrs = ["settings.h"],
    deps = ["//recorder/session:contract"],
)

cc_module(name = "file_log")

# Loaded into every process of a run, shells included, so it uses libc alone.
cc_binary(
    name = "libtwinrun_preload.so",
    srcs = [
        "exec_hooks.cc",
        "exit_hooks.cc",
        "file_hooks.cc",
        "file_use.cc",
        "file_use.h",
        "hook.h",
        "network_hooks.cc",
        "notes.cc",
        "notes.h",
        "own_gpus.cc",
        "own_gpus.h",
        "repeated_sigterm.cc",
        "settings.cc",
        "slurm_task.cc",
        "slurm_task.h",
        "write_hooks.cc",
    ],
    copts = [
        "-O2",
        "-U_FORTIFY_SOURCE",
        "-fno-exceptions",
        "-fno-threadsafe-statics",
        "-fvisibility=hidden",
    ],
    linkopts = [
        "-ldl",
        "-static-libstdc++",
        "-static-libgcc",
        "-Wl,--exclude-libs,ALL,--no-undefined",
    ],
    linkshared = True,
    deps = [
        ":file_log",
        ":settings",
    ],
)
