#include "audit/evidence/verification.h"

#include <algorithm>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "audit/evidence/derived_files.h"
#include "audit/evidence/log_chain.h"
#include "audit/evidence/provenance.h"
#include "audit/evidence/recomputation.h"
#include "audit/evidence/sign_off.h"
#include "audit/evidence/statement.h"
#include "audit/evidence/weights_match.h"
#include "audit/report/formats/html.h"
#include "google/protobuf/util/message_differencer.h"
#include "platform/crypto/sha256.h"
#include "platform/json.h"
#include "platform/text.h"
#include "platform/version.h"

namespace twinrun {
namespace {

using absl::StrCat;
using google::protobuf::util::MessageDifferencer;

class Verifier {
 public:
  Verifier(const fs::path& folder, const bag::Hashes& files, const std::vector<PublicKey>& keys)
      : folder_(folder), files_(files), keys_(keys) {}

  v1::Verification Run() && {
    // Each check assumes that the earlier ones have passed.
    for (const auto check :
         {&Verifier::CheckStatement, &Verifier::CheckFiles, &Verifier::CheckManifests,
          &Verifier::CheckFindings, &Verifier::CheckCopies, &Verifier::CheckLog}) {
      (this->*check)();
      if (result_.problems().empty()) continue;
      v1::Verification failed;
      *failed.mutable_problems() = result_.problems();
      failed.set_too_new(job_.rules() > kRules);
      return failed;
    }
    result_.set_intact(true);
    result_.set_signer_known(result_.service().known() ||
                             std::ranges::any_of(result_.sign_offs(), &v1::Signer::known));
    result_.set_job(job_.id());
    result_.set_files(static_cast<int>(files_.size()));
    *result_.mutable_log_head() = statement_.predicate.log_head();
    return std::move(result_);
  }

 private:
  void Fault(std::string_view file, std::string_view summary) {
    if (!blamed_.emplace(file).second) return;
    v1::Problem& problem = *result_.add_problems();
    problem.set_file(ValidUtf8(file));
    problem.set_summary(ValidUtf8(summary));
  }

  std::string Text(const std::string& path) {
    absl::StatusOr<std::string> text = bag::ReadText(folder_ / path);
    if (!text.ok()) Fault(path, text.status().message());
    return std::move(text).value_or("");
  }

  template <typename Message>
  Message Read(const std::string& path) {
    Message message;
    if (!ParseJson(Text(path), message).ok())
      Fault(path, StrCat("holds no ", Message::descriptor()->name()));
    return message;
  }

  std::optional<Sealed> Open(std::string_view kind, const std::string& path, v1::Signer& signer) {
    absl::StatusOr<Sealed> sealed = Unseal(kind, Text(path));
    if (!sealed.ok()) {
      Fault(path, sealed.status().message());
      return std::nullopt;
    }
    signer.set_key_id(sealed->key_id);
    signer.set_known(std::ranges::count(keys_, sealed->key_id, &PublicKey::Id) > 0);
    *signer.mutable_time() = sealed->predicate.time();
    return *std::move(sealed);
  }

  void Expect(const std::string& path, const std::string& sha256, std::string_view otherwise) {
    covered_.insert(path);
    const auto found = files_.find(path);
    if (found == files_.end() || found->second != sha256)
      Fault(path, found == files_.end() ? "is missing" : otherwise);
  }

  void CheckStatement() {
    for (const auto& [path, sha256] : files_) {
      if (sha256.empty()) Fault(path, "is a link or a device, not a plain file");
    }
    if (!result_.problems().empty()) return;
    statement_ =
        Open(kAuditPredicate, bag::kStatement, *result_.mutable_service()).value_or(Sealed());
  }

  void CheckSignOff(int number) {
    const std::string path = SignOffEnvelope(number);
    covered_.insert({path, SignOffText(number)});
    v1::Signer& signer = *result_.add_sign_offs();
    const std::optional<Sealed> sealed = Open(kSignOffPredicate, path, signer);
    if (!sealed) return;
    const v1::Predicate& said = sealed->predicate;
    const v1::Predicate& audit = statement_.predicate;
    *signer.mutable_sign_off() = said.sign_off();
    if (said.log_head().sha256() != audit.log_head().sha256() || said.job() != audit.job() ||
        said.verdict() != audit.verdict() || !sealed->subjects.contains(bag::kStatement))
      return Fault(path, "is a sign-off of another export");
    bool follows_all = std::ssize(sealed->subjects) == number;
    for (int earlier = 1; earlier < number; ++earlier)
      follows_all = follows_all && sealed->subjects.contains(SignOffEnvelope(earlier));
    if (!follows_all) return Fault(path, "is out of its place among the sign-offs");
    for (const auto& [subject, sha256] : sealed->subjects)
      Expect(subject, sha256, StrCat("is not the file that ", path, " signs"));
    Expect(SignOffText(number), Sha256Hex(DescribeSignOff(said, sealed->key_id)),
           StrCat("does not say what ", path, " does"));
  }

  void CheckFiles() {
    for (const auto& [path, sha256] : statement_.subjects)
      Expect(path, sha256, "has been changed since it was signed");
    for (int number = 1;
         files_.contains(SignOffEnvelope(number)) || files_.contains(SignOffText(number)); ++number)
      CheckSignOff(number);
    for (const auto& [path, sha256] : files_) {
      if (!covered_.contains(path) && path != bag::kStatement && path != bag::kTagManifest)
        Fault(path, "has been added: no signature covers it");
    }
  }

  void CheckManifests() {
    Expect(bag::kManifest, Sha256Hex(bag::Manifest(files_)),
           "does not list the files that are signed");
    const std::string listed = Text(bag::kTagManifest);
    if (listed == bag::TagManifest(files_) || blamed_.contains(bag::kTagManifest)) return;
    for (const std::string_view line : absl::StrSplit(listed, '\n')) {
      const std::pair<std::string, std::string> parts =
          absl::StrSplit(line, absl::MaxSplits("  ", 1));
      // Removing a whole sign-off or reformatting an envelope breaks no signature, so only this
      // manifest can name the file.
      if (parts.second.starts_with("sign-offs/") || parts.second == bag::kStatement)
        Expect(parts.second, parts.first,
               StrCat("is not the file that ", bag::kTagManifest, " lists"));
    }
    Fault(bag::kTagManifest, "does not match the files");
  }

  void CheckFindings() {
    job_ = Read<v1::Job>(bag::kJob);
    report_ = Read<v1::Report>(bag::kReport);
    if (!result_.problems().empty()) return;
    const absl::StatusOr<v1::Report> again = Recompute(job_, folder_);
    if (!again.ok()) return Fault(bag::kJob, again.status().message());
    result_.set_verdict(again->verdict());
    result_.set_headline(again->headline());
    const std::string& verdict = v1::Verdict_Name(again->verdict());
    const std::string wrong = StrCat("does not give the verdict of the traces, which is ", verdict);
    if (const std::string fault = FirstDisagreement(report_, *again); !fault.empty())
      Fault(bag::kReport, StrCat("disagrees with the traces in its ", fault));
    if (again->headline().starts_with(verdict) && !report_.headline().starts_with(verdict))
      Fault(bag::kReport, wrong);
    if (job_.verdict() != again->verdict()) Fault(bag::kJob, wrong);
    const bool has_verdict = again->verdict() != v1::VERDICT_UNSPECIFIED;
    if (VerdictShownIn(Text(bag::kPage)) != (has_verdict ? verdict : "")) Fault(bag::kPage, wrong);
    if (statement_.predicate.verdict() != again->verdict()) Fault(bag::kStatement, wrong);
    if (statement_.predicate.job() != job_.id()) Fault(bag::kStatement, "names another job");
  }

  void CheckCopies() {
    const std::string differs = StrCat("disagrees with ", bag::kJob);
    if (!MessageDifferencer::Equals(Read<v1::JobSpec>(bag::kSpec), job_.spec()))
      Fault(bag::kSpec, differs);
    if (!MessageDifferencer::Equals(Read<v1::Digests>(bag::kDigests), DigestsOf(report_)))
      Fault(bag::kDigests, differs);
    const std::string provenance = ProvenanceOf(job_, report_, folder_);
    if ((!provenance.empty() || files_.contains(bag::kProvenance)) &&
        Read<v1::Envelope>(bag::kProvenance).payload() != provenance)
      Fault(bag::kProvenance, differs);
    for (const v1::RunSummary& run : report_.runs()) {
      if (!WeightsAreTheTraces(folder_, run))
        Fault(bag::kReport, StrCat("gives other final weights than the traces of ", run.name()));
    }
    for (const v1::Run& run : job_.runs()) {
      if (run.attempt() == 0) continue;
      const std::string own = StrCat(bag::kRuns, "/", run.plan().name(), "/");
      if (!files_.contains(own + bag::kFingerprint))
        return Fault(own + bag::kFingerprint, "is missing");
      if (!MessageDifferencer::Equals(Read<v1::Fingerprint>(own + bag::kFingerprint),
                                      run.outcome().fingerprint()))
        Fault(own + bag::kFingerprint, differs);
      Sha256 losses;
      const absl::Status read = WriteLosses(folder_ / own, [&](std::string_view piece) {
        losses.Add(piece);
        return absl::OkStatus();
      });
      Expect(own + bag::kLosses, read.ok() ? losses.Hex() : "",
             "does not hold the losses of the traces");
    }
  }

  void CheckLog() {
    v1::AuditLogEntry last;
    std::string verdict;
    const auto log = Read<v1::LogExcerpt>(bag::kLog);
    for (const v1::LinkedEntry& linked : log.entries()) {
      const v1::AuditLogEntry& entry = linked.entry();
      if (entry.number() <= last.number() || entry.subject() != "job " + job_.id())
        return Fault(bag::kLog, "has an entry out of place");
      if (entry.number() != last.number() + 1) {
        last.set_number(entry.number() - 1);
        last.set_sha256(linked.previous_sha256());
      }
      if (const std::string fault = FindBreak(last, entry); !fault.empty())
        return Fault(bag::kLog, "is broken: " + fault);
      if (entry.action() == "verdict") verdict = entry.detail().substr(0, entry.detail().find(' '));
      last = entry;
    }
    const v1::LogHead& head = statement_.predicate.log_head();
    if (last.sha256() != head.sha256() || last.number() != head.number())
      Fault(bag::kLog, "does not end with the head that is signed");
    if (verdict != v1::Verdict_Name(result_.verdict())) Fault(bag::kLog, "records another verdict");
  }

  const fs::path& folder_;
  const bag::Hashes& files_;
  const std::vector<PublicKey>& keys_;
  Sealed statement_;
  v1::Job job_;
  v1::Report report_;
  std::set<std::string> covered_;
  std::set<std::string, std::less<>> blamed_;
  v1::Verification result_;
};

}  // namespace

v1::Verification Verify(const fs::path& folder, const bag::Hashes& files,
                        const std::vector<PublicKey>& keys) {
  return Verifier(folder, files, keys).Run();
}

}  // namespace twinrun
