#include "client/commands/sides.h"

#include <algorithm>
#include <array>
#include <map>
#include <set>

#include "absl/status/status_macros.h"
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/time/clock.h"
#include "audit/history/stored_runs.h"
#include "audit/verdict/diff_command.h"
#include "client/snapshot/revision.h"
#include "client/snapshot/snapshot.h"
#include "re2/re2.h"

namespace twinrun {
namespace {

using absl::StrCat;
using Words = google::protobuf::RepeatedPtrField<std::string>;

// A command's own worker has started, but may not have reported yet.
constexpr absl::Duration kWaitForOwnWorker = absl::Seconds(10);

bool NamesRun(const Words& words) {
  static const RE2 name(R"(\d+(?:/[\w.+-]+)?)");
  return words.size() == 1 && RE2::FullMatch(words[0], name);
}

absl::StatusOr<StoredRun> FindRun(Client& client, const std::string& text) {
  const v1::RunName name = ParseRunName(text);
  ABSL_ASSIGN_OR_RETURN(v1::Job job, client.Job(name.job()));
  ABSL_ASSIGN_OR_RETURN(StoredRun stored, PickRun(std::move(job), name.run()));
  if (CanBeSide(stored.run.plan()) && stored.job.secret_count() == 0 &&
      stored.job.spec().reference().empty())
    return stored;
  return absl::InvalidArgumentError(StrCat(text, " cannot be run again as a side, since it ",
                                           stored.job.secret_count() > 0
                                               ? "had secrets, which were not kept"
                                               : "was no plain run of a script",
                                           ". Give the two commands instead."));
}

// The run's variables go before its command, as they would in a shell.
void SetCommand(const StoredRun& stored, Words& words) {
  const v1::RunPlan& plan = stored.run.plan();
  std::map<std::string, std::string> variables(plan.env().begin(), plan.env().end());
  variables.insert(stored.job.spec().env().begin(), stored.job.spec().env().end());
  words.Clear();
  for (const auto& [name, value] : variables) words.Add(StrCat(name, "=", value));
  words.MergeFrom(plan.command().empty() ? stored.job.spec().command() : plan.command());
}

absl::StatusOr<v1::Source> SourceOfRuns(Client& client, v1::JobSpec& spec) {
  if (!NamesRun(spec.before()) || !NamesRun(spec.command()) || !spec.revisions().empty() ||
      !spec.workers().empty())
    return absl::InvalidArgumentError(
        "give two commands, or two stored runs with no --revisions or --workers.");
  ABSL_ASSIGN_OR_RETURN(const StoredRun first, FindRun(client, spec.before(0)));
  ABSL_ASSIGN_OR_RETURN(const StoredRun second, FindRun(client, spec.command(0)));
  if (first.job.source().subfolder() != second.job.source().subfolder())
    return absl::InvalidArgumentError(
        "those runs had different roots. Give the two commands instead.");
  v1::Source source = second.job.source();
  source.clear_baseline_sha256();
  source.clear_sides();
  const auto machine_of = [](const StoredRun& one) {
    return one.run.outcome().fingerprint().machine().id();
  };
  for (const StoredRun* stored : {&first, &second}) {
    const v1::RunPlan& plan = stored->run.plan();
    SetCommand(*stored, stored == &first ? *spec.mutable_before() : *spec.mutable_command());
    v1::Side& side = *source.add_sides();
    side.mutable_code()->set_snapshot(stored->job.source().snapshot());
    side.mutable_code()->set_git_commit(stored->job.source().git_commit());
    if (plan.has_code()) *side.mutable_code() = plan.code();
    *side.mutable_settings() = plan.settings();
    side.set_seed(plan.seed());
    side.set_vary(plan.vary());
    if (plan.has_hardware()) *side.mutable_hardware() = plan.hardware();
    if (stored->job.spec().has_gpus()) side.mutable_hardware()->set_gpus(stored->job.spec().gpus());
    if (machine_of(first) != machine_of(second))
      side.mutable_hardware()->set_machine_id(machine_of(*stored));
  }
  source.set_snapshot(source.sides(1).code().snapshot());
  const v1::JobSpec& theirs = second.job.spec();
  if (spec.steps() == 0) spec.set_steps(theirs.steps());
  spec.mutable_data()->MergeFrom(theirs.data());
  spec.mutable_ignore_output()->MergeFrom(theirs.ignore_output());
  return source;
}

absl::StatusOr<v1::Hardware> FindHardware(Client& client, const std::string& word, bool is_local,
                                          const v1::JobSpec& spec) {
  v1::Hardware hardware;
  hardware.set_gpus(absl::EqualsIgnoreCase(word, "cpu") ? 0 : std::max(spec.gpus(), 1));
  // A shared server may get such a worker later.
  const bool is_any_gpu = absl::EqualsIgnoreCase(word, "gpu");
  if (hardware.gpus() == 0 || (is_any_gpu && !is_local)) return hardware;
  absl::StatusOr<v1::ListWorkersResponse> listed = client.Workers();
  for (const absl::Time end = absl::Now() + kWaitForOwnWorker;
       is_local && listed.ok() && listed->workers().empty() && absl::Now() < end;
       listed = client.Workers())
    absl::SleepFor(absl::Milliseconds(10));
  ABSL_RETURN_IF_ERROR(listed.status());
  std::set<std::string> choices = {"cpu"};
  std::map<std::string, v1::Hardware> found;
  for (const v1::WorkerStatus& worker : listed->workers()) {
    const v1::Machine& machine = worker.machine();
    choices.insert(machine.id().substr(0, 6));
    if (word.size() >= 4 && machine.id().starts_with(word))
      found[machine.id()].set_machine_id(machine.id());
    for (const v1::Gpu& gpu : machine.gpus()) {
      if (is_any_gpu) return hardware;
      choices.insert(gpu.name());
      hardware.set_gpu_model(gpu.name());
      if (absl::EqualsIgnoreCase(gpu.name(), word) ||
          absl::EndsWithIgnoreCase(gpu.name(), " " + word))
        return hardware;
      if (absl::StrContainsIgnoreCase(gpu.name(), word)) found[gpu.name()] = hardware;
    }
  }
  if (found.size() == 1) return found.begin()->second;
  return absl::InvalidArgumentError(
      StrCat("'", word, "' names ", found.empty() ? "no" : "more than one",
             " kind of worker. The choices are: ", absl::StrJoin(choices, ", "), "."));
}

}  // namespace

absl::StatusOr<v1::Source> SendSides(Client& client, const fs::path& folder,
                                     const std::vector<fs::path>& own, bool is_local,
                                     v1::JobSpec& spec) {
  if (NamesRun(spec.before()) || NamesRun(spec.command())) return SourceOfRuns(client, spec);
  const auto send = [&](const v1::PutChunksRequest& chunks) {
    return SendMissingChunks(client, chunks);
  };
  ABSL_ASSIGN_OR_RETURN(const TakenSnapshot taken, TakeSnapshot(folder, own, is_local, spec, send));
  v1::Source source = taken.source;
  for (const int number : {0, 1}) {
    v1::Side& side = *source.add_sides();
    if (number < spec.workers_size()) {
      ABSL_ASSIGN_OR_RETURN(*side.mutable_hardware(),
                            FindHardware(client, spec.workers(number), is_local, spec));
    }
    if (number < spec.revisions_size()) {
      ABSL_ASSIGN_OR_RETURN(*side.mutable_code(),
                            SendRevision(client, taken, spec, spec.revisions(number)));
    }
  }
  // The job's own code is side B's.
  if (const v1::Side& second = source.sides(1); second.has_code()) {
    source.set_snapshot(second.code().snapshot());
    source.set_git_commit(second.code().git_commit());
  } else {
    ABSL_ASSIGN_OR_RETURN(*source.mutable_snapshot(), client.PutSnapshot(taken.snapshot));
  }
  return source;
}

}  // namespace twinrun
