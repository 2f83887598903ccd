#include "worker/inputs/input_digests.h"

#include "absl/strings/str_cat.h"
#include "platform/text.h"
#include "worker/inputs/data_digest.h"

namespace twinrun {
namespace {

constexpr char kCacheFolder[] = "cache/data";

}  // namespace

absl::Status AddDataDigests(const v1::Job& job, const fs::path& home,
                            absl::FunctionRef<bool()> wanted, v1::Fingerprint& fingerprint) {
  for (const std::string& data : job.spec().data()) {
    const absl::StatusOr<std::string> sha256 =
        DataSha256(OriginalPath(job, data), home / kCacheFolder, wanted);
    if (absl::IsCancelled(sha256.status())) return sha256.status();
    if (sha256.ok()) {
      (*fingerprint.mutable_data_sha256())[data] = *sha256;
    } else {
      (*fingerprint.mutable_unreadable())["data." + data] = ValidUtf8(sha256.status().message());
    }
  }
  return absl::OkStatus();
}

void AddReadDigests(const v1::Job& job, const FileUse& use, const fs::path& home,
                    const Secrets& secrets, absl::FunctionRef<bool()> wanted,
                    v1::Fingerprint& fingerprint) {
  const auto digests = DigestReads(use.data, home / kCacheFolder, job.source().origin(), wanted);
  if (!digests.ok()) return;
  for (const auto& [path, digest] : *digests) {
    const std::string name = secrets.Hide(NameOfInput(job, path));
    fingerprint.mutable_data_sha256()->emplace(name, digest.sha256);
    if (digest.unread == 0) continue;
    (*fingerprint.mutable_unreadable())["data." + name] =
        absl::StrCat("its digest has only the size and time of ", Counted(digest.unread, "file"));
  }
}

}  // namespace twinrun
