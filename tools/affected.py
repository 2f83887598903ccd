"""Prints the pytest files that cover the changed paths, which it reads from standard input."""

import sys
from collections.abc import Iterable
from fnmatch import fnmatchcase
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]

# The first row that a path matches names its tests. A path that matches none may affect any test.
# C++ tests are not listed, because Bazel knows which of them a change affects.
COVERAGE = {
    "*.md docs/* LICENSE": "manual",
    "*/BUILD BUILD": "check",
    ".clang-tidy .clang-format .gitignore tools/bench/* tools/bazel/*tidy* tests/fuzz/*": "",
    "tools/bazel/lint_together.sh tests/*_test.cc": "",
    "tools/affected.py": "affected",
    "probe/*/frameworks/jax/*": "jax loops layers",
    "probe/*/frameworks/tensorflow/*": "tensorflow loops layers",
    "probe/*/frameworks/arrays/* */nudged.*": "jax tensorflow loops layers",
    "client/python/twinrun/checkpoint/keras/*": "keras exact_resume samples",
    "tools/packaging/*": "packages",
    "client/selftest*": "selftest packages",
    "worker/nodes/* */seating.* */node_outcomes.* */elsewhere.*": "workers one_machine slurm",
    "tests/formats/*": "samples",
    "tests/libtorch/* recorder/libtorch/*": "libtorch",
    "tests/audit/statistics.cc audit/statistics/*": "statistics seeds",
    "deploy/slurm/* server/slurm/* */slurm_task.*": "slurm",
    "deploy/monitoring/* server/monitoring/*": "monitoring",
    "deploy/*": "manifests",
    "examples/frameworks/*": "frameworks",
    "examples/* client/demo*": "check manual",
    "audit/kinds/baseline/* audit/history/*": "across_time samples",
    "client/spec/baseline_file.* client/snapshot/git.*": "across_time samples",
    "audit/causes/* audit/journals/* audit/planning/*": "causes long_runs operators",
    "audit/kinds/diagnose/* audit/verdict/refused_operator.*": "diagnose",
    "audit/kinds/resume/* probe/*/put_back.py probe/*/restores.py": "resume lost_state samples",
    "*/patch* probe/twinrun_patch/* probe/write_patch.py": "patches fix",
    "probe/*notebook*": "notebooks patches",
    "probe/*/snapshots/* worker/*/kept_files.*": "long_runs recheck layers",
    "*/kinds/record/* client/record/* worker/record/* */rewound_files.*": "record recheck samples",
    "*/provenance.* */commands/recheck.* */import_record.* */sections/record.*": "recheck samples",
    "*/kinds/diff/* */precise/* */sketch.* */sections/diff.*": "diff sides samples layers",
    "*/commands/sides.* */snapshot/revision.* */diff_command.*": "sides",
    "audit/kinds/seeds/* worker/workspace/metric_file.*": "seeds samples",
    "audit/compare/* audit/kinds/*": "check light result_files evaluation as_typed resume samples",
    "audit/evidence/*": "exports shipped_files samples",
    "server/reports/notary.* server/reports/pdf.* server/rpc/evidence_*": "exports samples",
    "*/commands/evidence.* */commands/verify.* */exported.* */signing.*": "exports samples",
    "audit/report/* audit/timeline/* audit/verdict/headline.* server/web/*": "pages exports check",
    "*/secrets.* */*_secrets.* worker/output/hidden_log.*": "secrets",
    "audit/*": "check light across_time samples",
    "server/auth/* server/rpc/admin_* client/commands/admin.* client/spec/users_file.*": "access",
    "server/*": "service access space check samples",
    "worker/machine/* recorder/cuda/*": "gpus kernel_code check",
    "worker/* recorder/preload/*": "protection user_files check service hidden_failures",
    "client/python/twinrun/checkpoint/*": "checkpoints keras exact_resume resume",
    "client/python/*": "python explicit",
    "client/trackers* client/commands/send.*": "trackers",
    "client/*": "check first_steps user_files manual",
    "probe/twinrun_results/* probe/read_*": "result_reader result_files layers",
    "probe/*/results/* probe/*/evaluation.py": "result_files evaluation layers",
    "probe/*/failures.py": "hidden_failures layers",
    "probe/*/replay/* probe/*/causes/*": "catalogue causes operators layers",
    "probe/*/experiments.py probe/*/refusals.py": "causes diagnose layers",
    "probe/*/trackers.py": "own_trackers layers",
    "probe/*/keras_*": "keras frameworks layers",
    "probe/*": "session steps probe processes explicit layers",
    "recorder/*": "digest session probe samples",
}


def tests_named(names: str) -> set[Path]:
    return {file for name in names.split() for file in ROOT.glob(f"tests/**/test_{name}.py")}


def covering(path: str) -> set[Path]:
    if fnmatchcase(path, "tests/*/test_*.py"):
        return {ROOT / path} if (ROOT / path).exists() else set()
    for patterns, names in COVERAGE.items():
        if any(fnmatchcase(path, pattern) for pattern in patterns.split()):
            return tests_named(names)
    return tests_named("*")


def affected(paths: Iterable[str]) -> list[str]:
    return sorted({str(file.relative_to(ROOT)) for path in paths for file in covering(path)})


if __name__ == "__main__":
    for test in affected(sys.stdin.read().splitlines()):
        print(test)
