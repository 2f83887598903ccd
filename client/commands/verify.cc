#include "client/commands/verify.h"

#include <unistd.h>

#include <algorithm>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "audit/evidence/saved_weights.h"
#include "audit/evidence/weights_match.h"
#include "audit/report/formats/text.h"
#include "audit/report/sections/findings.h"
#include "client/commands/exported.h"
#include "client/spec/users_file.h"
#include "client/terminal/terminal.h"
#include "platform/json.h"
#include "platform/text.h"

namespace twinrun {
namespace {

using absl::StrCat;

constexpr int kProblemsShown = 20;

absl::Status Unusable(const fs::path& path, const absl::Status& status) {
  return absl::InvalidArgumentError(StrCat("cannot use ", path.string(), ": ", status.message()));
}

absl::StatusOr<std::vector<PublicKey>> ReadKeys(const std::vector<std::string>& paths) {
  std::vector<PublicKey> keys;
  for (const std::string& path : paths) {
    ABSL_ASSIGN_OR_RETURN(const std::string pem, ReadUsersFile(path));
    const auto found = PublicKey::AllIn(pem);
    if (!found.ok()) return Unusable(path, found.status());
    keys.insert(keys.end(), found->begin(), found->end());
  }
  return keys;
}

absl::StatusOr<v1::WeightsMatch> CheckFinalWeights(const fs::path& bag,
                                                   const std::vector<fs::path>& paths) {
  WeightsFiles files;
  for (const fs::path& path : paths) {
    if (const absl::Status added = files.Add(path); !added.ok()) return Unusable(path, added);
  }
  if (files.tensors().empty())
    return absl::InvalidArgumentError(
        "--weights names nothing that holds a tensor. Name the model's file.");
  return MatchWeights(bag, files);
}

absl::StatusOr<v1::WeightsMatch> CheckWeights(const fs::path& bag,
                                              const std::vector<std::string>& given) {
  std::vector<fs::path> paths;
  for (const std::string& path : given) {
    const absl::StatusOr<std::vector<fs::path>> files = WeightsFiles::FilesAt(path);
    if (!files.ok()) return Unusable(path, files.status());
    std::ranges::copy(*files, std::back_inserter(paths));
  }
  ABSL_ASSIGN_OR_RETURN(const std::optional<v1::WeightsMatch> saved, MatchSavedFiles(bag, paths));
  absl::StatusOr<v1::WeightsMatch> last = CheckFinalWeights(bag, paths);
  if (!saved) return last;
  if (!last.ok() || !last->audited()) return *saved;
  *last->mutable_saved_as() = saved->saved_as();
  last->set_saved_after(saved->saved_after());
  return last;
}

std::string DescribeWeights(const v1::WeightsMatch& weights) {
  const std::string runs = absl::StrJoin(weights.runs(), " and ");
  const std::string saved = StrCat("saved as ", absl::StrJoin(weights.saved_as(), ", "),
                                   " after step ", weights.saved_after());
  if (weights.model().empty()) return StrCat("the audited weights: those that ", runs, " ", saved);
  return StrCat("the audited weights: those of ", weights.model(), " at the end of ", runs,
                weights.detail().empty() ? "" : ", ", weights.detail(),
                weights.saved_as().empty() ? "" : "; " + saved);
}

std::string KeyOf(const v1::Signer& signer) {
  return StrCat(UtcTime(signer.time()), ", key ", signer.key_id().substr(0, 16),
                signer.known() ? " (you gave it)" : " (unknown)");
}

std::string DescribeProblems(const v1::Verification& result) {
  std::string text;
  for (int i = 0; i < std::min(result.problems_size(), kProblemsShown); ++i)
    absl::StrAppend(&text, "  ",
                    Printable(StrCat(result.problems(i).file(), " ", result.problems(i).summary())),
                    "\n");
  if (result.problems_size() > kProblemsShown)
    absl::StrAppend(&text, "  and ", result.problems_size() - kProblemsShown,
                    " more, which --json gives\n");
  return text;
}

std::string Describe(const v1::Verification& result, const v1::Report& report, bool keys_given) {
  if (result.too_new()) return "not checked: the export is too new\n" + DescribeProblems(result);
  if (!result.intact()) return "FAILED: the export is not intact\n" + DescribeProblems(result);
  Outline page;
  page.Row("audit", StrCat("job ", result.job(), ": ", result.headline()));
  for (const std::string& gap : report.record().gaps()) page.Row("gap", gap);
  page.Row("checked", StrCat(Counted(result.files(), "file"),
                             " against their signatures; the verdict and the statistics, worked "
                             "out again from the traces"));
  page.Row("exported", KeyOf(result.service()));
  for (const v1::Signer& signer : result.sign_offs())
    page.Row("signed off", StrCat(signer.sign_off().name(), ": ", signer.sign_off().meaning(), "; ",
                                  KeyOf(signer)));
  page.Block("log's head",
             StrCat(result.log_head().sha256(), " (entry ", result.log_head().number(), ")"));
  const v1::WeightsMatch& weights = result.weights();
  if (weights.audited()) {
    page.Row("weights", DescribeWeights(weights));
  } else if (result.has_weights()) {
    page.Row("weights", "NOT the audited weights: " + weights.detail());
  }
  if (!result.signer_known())
    page.Row("next",
             "Anyone can sign. To learn who did, pass --key with a public key that you got from "
             "its owner.");
  return StrCat(
      result.has_weights() && !weights.audited() ? "FAILED: other weights. The export is " : "",
      result.signer_known() ? "intact, and signed by a key you gave me" : "intact, signer unknown",
      keys_given && !result.signer_known() ? ": no key that you gave has signed it" : "", "\n",
      TextOf(page, {.width = Terminal::Of(STDOUT_FILENO).width}));
}

}  // namespace

absl::StatusOr<ExitCode> VerifyExport(const CommandLine& line) {
  ABSL_ASSIGN_OR_RETURN(const std::vector<PublicKey> keys, ReadKeys(line.keys));
  ABSL_ASSIGN_OR_RETURN(const TemporaryFolder scratch, TemporaryFolder::Short());
  ABSL_ASSIGN_OR_RETURN(CheckedExport checked, CheckExport(line.path, keys, scratch.path()));
  v1::Verification& result = checked.verification;
  if (result.intact() && !line.weights.empty()) {
    ABSL_ASSIGN_OR_RETURN(*result.mutable_weights(), CheckWeights(checked.folder, line.weights));
  }
  v1::Report report;
  if (result.intact())
    ParseJson(bag::ReadText(checked.folder / bag::kReport).value_or(""), report).IgnoreError();
  line.json ? PrintJson(result) : PrintOut(Describe(result, report, !keys.empty()));
  const bool passed = result.intact() && (keys.empty() || result.signer_known()) &&
                      (line.weights.empty() || result.weights().audited());
  return passed ? kExitSuccess : result.too_new() ? kExitTrouble : kExitDiverged;
}

}  // namespace twinrun
