// The layout of an export, and its BagIt manifests. docs/exports.md describes the files.

#ifndef AUDIT_EVIDENCE_BAG_H_
#define AUDIT_EVIDENCE_BAG_H_

#include <map>
#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "platform/files.h"

namespace twinrun {

namespace bag {

inline constexpr char kManifest[] = "manifest-sha256.txt";
inline constexpr char kTagManifest[] = "tagmanifest-sha256.txt";
inline constexpr char kStatement[] = "statement.dsse.json";
inline constexpr char kJob[] = "data/job.json";
inline constexpr char kSpec[] = "data/spec.json";
inline constexpr char kReport[] = "data/report.json";
inline constexpr char kPage[] = "data/report.html";
inline constexpr char kPdf[] = "data/report.pdf";
inline constexpr char kDigests[] = "data/digests.json";
inline constexpr char kLog[] = "data/audit-log.json";
inline constexpr char kBaseline[] = "data/baseline.binpb";
inline constexpr char kSource[] = "data/source.tar";
inline constexpr char kRuns[] = "data/runs";
// In a run's folder.
inline constexpr char kLosses[] = "losses.csv";
inline constexpr char kFingerprint[] = "fingerprint.json";

// The SHA-256 of each file, by its path in the bag.
using Hashes = std::map<std::string, std::string>;

// It follows no link. Whatever is neither a plain file nor a folder gets an empty hash.
absl::StatusOr<Hashes> HashFiles(const fs::path& folder);

// The text of the manifest of the payload, or of the other files.
std::string Manifest(const Hashes& files);
std::string TagManifest(const Hashes& files);

// Relative, with no empty part, ".", "..", backslash or control character.
bool IsSafePath(std::string_view path);

// Writes a file that anyone may read, with its folders, and notes its hash.
absl::Status Put(const fs::path& folder, const std::string& path, std::string_view bytes,
                 Hashes& files);

// Of a text file that is to be held in memory, and so has a limit.
absl::StatusOr<std::string> ReadText(const fs::path& path);

}  // namespace bag

}  // namespace twinrun

#endif  // AUDIT_EVIDENCE_BAG_H_
