// The flags of the audits.

#ifndef CLIENT_CLI_SPEC_FLAGS_H_
#define CLIENT_CLI_SPEC_FLAGS_H_

#include <string_view>

namespace twinrun {

// A flag of an audit. It sets the field of the spec that has its name.
struct SpecFlag {
  const char* name;
  // The value's placeholder in the help, or null for a flag that takes no value.
  const char* value;
  const char* help;
  // The audits that take the flag, separated by spaces. Empty means all of them.
  std::string_view audits = {};
};

inline constexpr SpecFlag kSpecFlags[] = {
    {"seeds", "N", "How many seeds each variant gets (5)", "seeds"},
    {"variant", "NAME=ARGS", "Also run the command with these arguments. Several may be given",
     "seeds"},
    {"against", "NAME", "The variant to compare the others with (base, the command as it stands)",
     "seeds"},
    {"metric", "NAME", "A logged metric, or a key in the metric file (loss)", "seeds"},
    {"metric-pattern", "REGEX",
     "Take the metric from the output: the number after this, or its group", "seeds"},
    {"metric-file", "FILE", "Take the metric from this JSON file, which each run writes", "seeds"},
    {"direction", "WAY", "lower or higher: which is better, if the name does not tell", "seeds"},
    {"last", "N", "Average the last N values (a tenth of the steps for the loss, or else 1)",
     "seeds"},
    {"keep-seed", "FILE:LINE", "Leave this seeding call as it is, such as a data split's", "seeds"},
    {"kill-after", "K",
     "The step to kill the run after. Several may be given. By default, after up to 3 of its "
     "checkpoints",
     "resume"},
    {"resume-args", "ARGS",
     "Add these when it starts again. {checkpoint} is the newest that it wrote", "resume"},
    {"enforce", nullptr, "Judge the script under the deterministic profile, and not as typed",
     "check"},
    {"as-is", nullptr, "Give no run the deterministic profile", "check resume seeds"},
    {"training-only", nullptr, "Leave evaluation and written files out of the verdict",
     "check resume"},
    {"runs", "N", "How many runs to compare (2). A rare race needs more", "check diagnose"},
    {"steps", "N", "Stop each run after N steps"},
    {"save-baseline", "FILE", "If the runs match, write this stack's bits to a file to commit",
     "check"},
    {"baseline", "FILE", "Check one run against that file", "check"},
    {"to-end", nullptr,
     "Let runs that have diverged finish, instead of stopping them 100 steps later",
     "check diagnose"},
    {"fix", "FILE", "If the runs differ, write a tested patch to this file", "check"},
    {"no-explain", nullptr, "Stop at the divergence, and do not look for its cause",
     "check resume diagnose"},
    {"explain-runs", "N", "The most runs that the search for causes may add (24)",
     "check diagnose"},
    {"save-reproducer", nullptr, "Store an operator at fault, with its inputs, as a script",
     "check diagnose"},
    {"parallel", nullptr, "Run twins at the same time on one machine", "check diagnose seeds"},
    {"level", "LEVEL",
     "full, or light: the model's state only at every 16th step, which costs less", "check seeds"},
    {"gpus", "N", "How many GPUs each run gets, on each node (all; on a shared server, one)"},
    {"nodes", "N",
     "Run the command on N nodes at once, with {nodes}, {node}, {leader} and {port} filled in"},
    {"reference", "NAME",
     "In place of a command, a built-in job: mlp, cnn or transformer, or as in cnn-bf16"},
    {"seed", "N", "The seed that the deterministic profile supplies, or the first of several (0)"},
    {"data", "PATH", "An input that is not stored, and gets a digest as a whole"},
    {"root", "DIR", "Snapshot this parent of the current folder"},
    {"exclude", "PATTERN", "Hide matching files from the runs"},
    {"allow-write", "PATH", "Make the runs' writes at or under this path real"},
    {"ignore-output", "PATTERN", "Do not compare matching files that the script writes"},
    {"env", "NAME=VALUE",
     "Set a variable in each run. It is stored with the job, unless it is a secret"},
    {"timeout", "TIME", "End a run that takes longer, such as 90s or 2h"},
    {"stall-timeout", "TIME",
     "End a run that takes no step and prints nothing for this long (30m)"},
    {"name", "TEXT", "A label for the job"},
};

}  // namespace twinrun

#endif  // CLIENT_CLI_SPEC_FLAGS_H_
