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
inline constexpr char kProvenance[] = "data/provenance.dsse.json";
inline constexpr char kRuns[] = "data/runs";
// These two are in each run's folder under kRuns.
inline constexpr char kLosses[] = "losses.csv";
inline constexpr char kFingerprint[] = "fingerprint.json";

// The SHA-256 of each file, by its path in the bag.
using Hashes = std::map<std::string, std::string>;

// Follows no links. Anything that is neither a plain file nor a folder gets an empty hash.
absl::StatusOr<Hashes> HashFiles(const fs::path& folder);

// Manifest lists the files under data/, and TagManifest lists the others.
std::string Manifest(const Hashes& files);
std::string TagManifest(const Hashes& files);

// Whether the path is relative and has no empty part, ".", "..", backslash or control character.
bool IsSafePath(std::string_view path);

// Writes a world-readable file, creating its folders, and adds its hash to `files`.
absl::Status Put(const fs::path& folder, const std::string& path, std::string_view bytes,
                 Hashes& files);

// Reads a plain file of up to 512 MiB into memory. It does not follow a link.
absl::StatusOr<std::string> ReadText(const fs::path& path);

}  // namespace bag

}  // namespace twinrun

#endif  // AUDIT_EVIDENCE_BAG_H_
