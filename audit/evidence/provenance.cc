#include "audit/evidence/provenance.h"

#include <algorithm>
#include <map>
#include <set>

#include "absl/strings/str_cat.h"
#include "audit/evidence/bag.h"
#include "audit/evidence/statement.h"
#include "audit/kinds/record/chain.h"
#include "nlohmann/json.hpp"
#include "platform/json.h"
#include "platform/proto_time.h"

namespace twinrun {
namespace {

using nlohmann::json;

v1::PartLog LogOf(const fs::path& folder, const std::string& part) {
  v1::PartLog log;
  ParseJson(bag::ReadText(folder / bag::kRuns / part / trace::kPartLogFile).value_or("{}"), log)
      .IgnoreError();
  return log;
}

json Resource(const std::string& name, const std::string& digest, const char* kind = "sha256") {
  return {{"name", name}, {"digest", {{kind, digest}}}};
}

std::string Time(const google::protobuf::Timestamp& time) {
  return absl::FormatTime("%Y-%m-%dT%H:%M:%SZ", FromProto(time), absl::UTCTimeZone());
}

void AddInputs(const v1::Run& part, const v1::PartLog& log, const std::set<std::string>& own,
               std::set<json>& inputs) {
  const v1::Fingerprint& fingerprint = part.outcome().fingerprint();
  const std::string code = "code of " + part.plan().name();
  if (!fingerprint.code_sha256().empty()) inputs.insert(Resource(code, fingerprint.code_sha256()));
  if (!fingerprint.git_commit().empty())
    inputs.insert(Resource(code, fingerprint.git_commit(), "gitCommit"));
  for (const auto* digests : {&fingerprint.data_sha256(), &fingerprint.outside_modules()}) {
    for (const auto& [name, sha256] : *digests) inputs.insert(Resource(name, sha256));
  }
  for (const v1::LoadedFile& loaded : log.loaded()) {
    if (!own.contains(loaded.file().sha256()))
      inputs.insert(Resource(loaded.file().path(), loaded.file().sha256()));
  }
}

json Describe(const v1::RecheckResult& recheck) {
  json matched = json::array();
  for (const v1::Window& window : recheck.windows()) {
    if (window.match() == v1::Window::MATCH_SAME)
      matched.push_back({window.first_step(), window.last_step()});
  }
  return {{"seed", recheck.request().seed()},
          {"windowsRun", recheck.windows_size()},
          {"windowsInAll", recheck.all_windows()},
          {"stepsMatched", matched}};
}

}  // namespace

std::vector<v1::WrittenFile> FilesOfRecord(const fs::path& folder, const v1::Record& record) {
  return FilesWritten(record, [&](int i) { return LogOf(folder, record.parts(i).run()); });
}

std::string ProvenanceOf(const v1::Job& job, const v1::Report& report, const fs::path& folder) {
  const v1::Record& record = report.record();
  std::map<std::string, json> latest;
  std::set<std::string> own;
  for (const v1::WrittenFile& file : FilesOfRecord(folder, record)) {
    (latest[file.path()] =
         Resource(file.path(), file.sha256()))["annotations"] = {{"step", file.step()}};
    own.insert(file.sha256());
  }
  if (latest.empty()) return "";
  json subjects;
  for (auto& [path, subject] : latest) subjects.push_back(std::move(subject));
  std::set<json> inputs;
  json commands;
  json stacks;
  json metadata = {{"invocationId", absl::StrCat("job ", job.id(), ", sealed as ", record.seal())},
                   {"startedOn", Time(job.create_time())}};
  for (const v1::RecordedPart& part : record.parts()) {
    const auto run = std::ranges::find(job.runs(), part.run(),
                                       [](const v1::Run& one) { return one.plan().name(); });
    if (part.kept_steps() == 0 || run == job.runs().end()) continue;
    commands.push_back(std::vector(run->plan().command().begin(), run->plan().command().end()));
    stacks.push_back(run->outcome().fingerprint().stack_id());
    metadata["finishedOn"] =
        Time(ToProto(FromProto(run->start_time()) + absl::Seconds(run->outcome().seconds())));
    AddInputs(*run, LogOf(folder, part.run()), own, inputs);
  }
  json rechecks = json::array();
  for (const v1::RecheckResult& recheck : record.rechecks()) rechecks.push_back(Describe(recheck));
  const json findings = {{"verdict", v1::Verdict_Name(report.verdict())},
                         {"steps", record.steps()},
                         {"gaps", record.gaps_size()},
                         {"rechecks", rechecks}};
  const json definition = {
      {"buildType", "urn:twinrun:record:v1"},
      {"externalParameters", {{"commands", commands}, {"enforce", job.spec().enforce()}}},
      {"internalParameters", {{"stacks", stacks}}},
      {"resolvedDependencies", inputs}};
  const json details = {{"builder", {{"id", "urn:twinrun:record"}}},
                        {"metadata", metadata},
                        {"byproducts", json::array({{{"name", "record"},
                                                     {"uri", "urn:twinrun:seal:" + record.seal()},
                                                     {"annotations", findings}}})}};
  const json statement = {
      {"_type", kStatementType},
      {"subject", subjects},
      {"predicateType", "https://slsa.dev/provenance/v1"},
      {"predicate", {{"buildDefinition", definition}, {"runDetails", details}}}};
  return statement.dump(2);
}

}  // namespace twinrun
