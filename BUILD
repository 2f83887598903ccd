exports_files([".clang-tidy"])

# All that is installed under a prefix: bin/twinrun, and what it needs in lib/twinrun/.
genrule(
    name = "installation",
    srcs = [
        "//client:twinrun",
        "//recorder/abi:libtwinrun_recorder.so",
        "//client:scripts",
        "//examples:demo",
        "//probe",
        "//recorder:shipped_headers",
        "//recorder/libtorch:sources",
        "//recorder/preload:libtwinrun_preload.so",
        "//worker/supervisor:twinrun-supervisor",
    ],
    outs = ["installation.tar"],
    cmd = """
        prefix=$$(mktemp -d)
        install -D -t $$prefix/bin $(location //client:twinrun)
        install -D -t $$prefix/lib/twinrun \\
            $(location //recorder/abi:libtwinrun_recorder.so) \\
            $(location //recorder/preload:libtwinrun_preload.so) \\
            $(location //worker/supervisor:twinrun-supervisor)
        for file in $(locations //probe); do
            install -D -m 644 $$file $$prefix/lib/twinrun/python/$${file#probe/}
        done
        for file in $(locations //client:scripts) $(locations //examples:demo); do
            install -D -m 644 $$file $$prefix/lib/twinrun/$${file#client/}
        done
        for file in $(locations //recorder:shipped_headers) $(locations //recorder/libtorch:sources); do
            install -D -m 644 $$file $$prefix/lib/twinrun/src/$$file
        done
        tar -cf $@ -C $$prefix bin lib
        rm -r $$prefix
    """,
)
