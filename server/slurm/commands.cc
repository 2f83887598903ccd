#include "server/slurm/commands.h"

#include <string_view>
#include <utility>

#include "absl/status/status_macros.h"
#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "platform/crypto/sha256.h"
#include "platform/program.h"
#include "platform/text.h"
#include "re2/re2.h"

namespace twinrun {

namespace {

using absl::StrCat;

absl::StatusOr<std::string> Output(const std::vector<std::string>& words,
                                   const std::vector<std::string>& variables = {}) {
  ABSL_ASSIGN_OR_RETURN(const ProgramResult result, RunProgram(words, absl::Minutes(1), variables));
  if (result.code == 0) return result.out;
  return absl::FailedPreconditionError(StrCat(
      words[0], " failed: ",
      absl::StrReplaceAll(absl::StripAsciiWhitespace(ValidUtf8(result.err)), {{"\n", "; "}})));
}

// Returns the script's own --gres with that many GPUs. Their type, and all other resources, stay.
std::string WithGpus(const std::string& script, int count) {
  static const RE2 option(R"((?m)^#SBATCH\b[^#\n]*\s--gres[= ]\s*["']?([^\s"']+))", RE2::Latin1);
  static const RE2 of_gpus(R"((?:gres[:/])?gpu(:\d*[^\d:][^:]*)?(?::\d+)?)", RE2::Latin1);
  std::string own;
  for (std::string_view rest = script; RE2::FindAndConsume(&rest, option, &own);) {
  }
  std::vector<std::string> items;
  std::string type;
  for (const std::string_view item : absl::StrSplit(own, ',', absl::SkipEmpty())) {
    if (item != "none" && !RE2::FullMatch(item, of_gpus, &type)) items.emplace_back(item);
  }
  if (count > 0) items.push_back(StrCat("gpu", type, ":", count));
  return items.empty() ? "none" : absl::StrJoin(items, ",");
}

}  // namespace

SlurmCommands::SlurmCommands(const fs::path& script, const fs::path& folder,
                             std::vector<std::string> variables)
    : script_(script),
      folder_(folder),
      variables_(std::move(variables)),
      // One user may run several services.
      name_("twinrun-" + Sha256Hex(folder.string()).substr(0, 8)) {}

absl::Status SlurmCommands::Check() const {
  return Output({"sbatch", "--test-only", script_}).status();
}

absl::StatusOr<Allocation> SlurmCommands::Submit(const SlurmRequest& request) const {
  // Slurm must not requeue a worker. The service submits another if the run is still wanted.
  std::vector<std::string> words = {
      "sbatch",
      "--parsable",
      "--no-requeue",
      StrCat("--nodes=", request.nodes),
      "--export=ALL",
      "--job-name=" + name_,
      "--comment=" + request.job,
      StrCat("--output=", absl::StrReplaceAll(folder_.string(), {{"%", "%%"}}), "/%j.log")};
  if (request.nodes > 1) words.push_back(StrCat("--ntasks=", request.nodes));
  if (request.gpus)
    words.push_back("--gres=" + WithGpus(ReadFile(script_).value_or(""), *request.gpus));
  if (request.time) words.push_back(StrCat("--time=", absl::ToInt64Minutes(*request.time)));
  if (!request.node_list.empty()) words.push_back("--nodelist=" + request.node_list);
  words.push_back(script_);
  // These go in the environment, since every user of the machine can read a command line.
  std::vector<std::string> variables = variables_;
  variables.push_back("TWINRUN_ONE_RUN_OF=" + request.job);
  ABSL_ASSIGN_OR_RETURN(const std::string answer, Output(words, variables));
  return Allocation{.id = answer.substr(0, answer.find_first_of(";\n")), .job = request.job};
}

absl::StatusOr<std::vector<Allocation>> SlurmCommands::List() const {
  ABSL_ASSIGN_OR_RETURN(
      const std::string table,
      Output({"squeue", "--me", "--all", "--noheader", "--name=" + name_,
              "--states=PENDING,CONFIGURING,RUNNING,SUSPENDED", "--format=%i|%k|%T|%r"}));
  std::vector<Allocation> all;
  for (const std::string_view line : absl::StrSplit(table, '\n', absl::SkipEmpty())) {
    const std::vector<std::string> cells = absl::StrSplit(line, absl::MaxSplits('|', 3));
    if (cells.size() == 4)
      all.push_back({cells[0], cells[1], cells[2] == "PENDING", ValidUtf8(cells[3])});
  }
  return all;
}

absl::Status SlurmCommands::Cancel(const std::string& id) const {
  return Output({"scancel", id}).status();
}

}  // namespace twinrun
