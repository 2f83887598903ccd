#include "audit/evidence/sign_off.h"

#include "absl/status/status_macros.h"
#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "audit/evidence/statement.h"
#include "platform/proto_time.h"
#include "platform/text.h"

namespace twinrun {
namespace {

constexpr size_t kLongestSignOffText = 500;

}  // namespace

std::string SignOffEnvelope(int number) { return absl::StrCat("sign-offs/", number, ".dsse.json"); }

std::string SignOffText(int number) { return absl::StrCat("sign-offs/", number, ".txt"); }

absl::Status CheckSignOff(const v1::SignOff& sign_off) {
  for (const std::string& text : {sign_off.name(), sign_off.meaning()}) {
    if (absl::StripAsciiWhitespace(text).empty() || text.size() > kLongestSignOffText ||
        Printable(text) != text)
      return absl::InvalidArgumentError(
          "a sign-off's name and meaning are each one line, of up to 500 bytes.");
  }
  return absl::OkStatus();
}

std::string DescribeSignOff(const v1::Predicate& predicate, const std::string& key_id) {
  return absl::StrCat(
      "Signed by: ", predicate.sign_off().name(), "\nMeaning:   ", predicate.sign_off().meaning(),
      "\nTime:      ",
      absl::FormatTime("%Y-%m-%d %H:%M:%S UTC", FromProto(predicate.time()), absl::UTCTimeZone()),
      "\nAudit:     job ", predicate.job(), ", ", v1::Verdict_Name(predicate.verdict()),
      "\nKey:       ", key_id, "\n");
}

absl::Status AddSignOff(const fs::path& folder, bag::Hashes files, const v1::Verification& found,
                        const v1::SignOff& sign_off, const PrivateKey& key, absl::Time now) {
  ABSL_RETURN_IF_ERROR(CheckSignOff(sign_off));
  v1::Predicate predicate;
  predicate.set_job(found.job());
  predicate.set_verdict(found.verdict());
  *predicate.mutable_time() = ToProto(absl::FromUnixSeconds(absl::ToUnixSeconds(now)));
  *predicate.mutable_log_head() = found.log_head();
  *predicate.mutable_sign_off() = sign_off;
  const int number = found.sign_offs_size() + 1;
  bag::Hashes subjects = {{bag::kStatement, files[bag::kStatement]}};
  for (int earlier = 1; earlier < number; ++earlier)
    subjects[SignOffEnvelope(earlier)] = files[SignOffEnvelope(earlier)];
  absl::Status status = bag::Put(folder, SignOffText(number),
                                 DescribeSignOff(predicate, key.public_key().Id()), files);
  if (status.ok())
    status = bag::Put(folder, SignOffEnvelope(number),
                      Seal(kSignOffPredicate, predicate, subjects, key), files);
  if (status.ok()) status = bag::Put(folder, bag::kTagManifest, bag::TagManifest(files), files);
  if (status.ok()) return status;
  // Half a sign-off would make the whole export fail.
  for (const std::string& path : {SignOffText(number), SignOffEnvelope(number)})
    RemoveTree(folder / path);
  return status;
}

}  // namespace twinrun
