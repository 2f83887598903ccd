#include "worker/inputs/file_use.h"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <optional>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/str_split.h"
#include "platform/kinds_of_file.h"
#include "platform/proto_time.h"
#include "platform/text.h"
#include "re2/re2.h"
#include "recorder/preload/file_log.h"
#include "worker/workspace/mirror.h"

namespace twinrun {
namespace {

using preload::FileEvent;
using v1::Observation;
using Entry = v1::SnapshotEntry;

bool IsBelowAny(const fs::path& path, const std::vector<fs::path>& folders) {
  return std::ranges::any_of(folders, [&](const fs::path& top) {
    return std::ranges::mismatch(top, path).in1 == top.end() || top == "/";
  });
}

absl::Time Changed(const struct stat& file) { return absl::TimeFromTimespec(file.st_ctim); }

// A record is older than its rechecks, and its own run has changed files since.
absl::Time StartOf(const v1::Job& job) {
  return FromProto(job.rechecks().empty() || job.reopenings().empty()
                       ? job.create_time()
                       : job.reopenings().rbegin()->time());
}

// A file as it was when the run opened it.
struct Opened {
  int64_t size = 0;
  int64_t modified_ns = 0;
  int64_t changed_ns = 0;
};

class Reader {
 public:
  explicit Reader(const FileUseContext& context)
      : context_(context),
        run_(context.run),
        origin_(OriginalRoot(context.job)),
        job_start_(StartOf(context.job)),
        writable_(WritablePaths(context.job)) {
    for (const std::string& path : context.job.spec().data())
      declared_.push_back(RealPath(OriginalPath(context.job, path)));
    for (const Entry& entry : context.snapshot.entries()) {
      if (!IsInPlace(entry)) stored_[entry.path()] = &entry;
    }
    for (const std::string& path : run_.lacking) {
      if (!IsToolsFolder(SplitPath(path).second)) lacking_.insert(path);
    }
    for (const Entry& entry : context.snapshot.entries()) {
      if (entry.kind() == Entry::KIND_ENVIRONMENT) lacking_.erase(entry.path());
    }
  }

  void Add(FileEvent event, const std::string& detail, const fs::path& seen) {
    const std::optional<std::string> relative = InRoot(seen);
    const fs::path real = relative ? (origin_ / *relative / "").parent_path() : seen;
    if (event == FileEvent::kMissed) return relative ? Missed(*relative) : void();
    if (event == FileEvent::kRefused) return Refused(RealPath(real), detail);
    Opened opened;
    if (std::sscanf(detail.c_str(), "%ld %ld %ld", &opened.size, &opened.modified_ns,  // NOLINT
                    &opened.changed_ns) != 3) {
      return;
    }
    if (context_.recorded != absl::InfiniteFuture() && IsCheckpointName(real) &&
        absl::FromUnixNanos(opened.modified_ns) > context_.start)
      Observe(Observation::KIND_OWN_CHECKPOINT_READ, real);
    const auto stored = relative ? stored_.find(*relative) : stored_.end();
    if (stored != stored_.end()) {
      if (event == FileEvent::kListed) NoteLackingIn(*relative);
      if (opened.modified_ns == stored->second->modified_ns()) NoteIfCheckpoint(real);
    } else if (relative == "" || (!relative && IsBelowAny(seen, context_.ignored)) ||
               IsOfTheSystem(real.native()) || IsOfATool(real.parent_path())) {
      return;
    } else if (event == FileEvent::kListed) {
      Listed(real);
    } else {
      Read(seen, real, opened);
    }
  }

  FileUse Finish() && {
    std::error_code ignored;
    for (const std::string& path : context_.earlier_inputs) {
      if (!use_.inputs.contains(path) && !fs::exists(path, ignored))
        Observe(Observation::KIND_INPUT_CHANGED, path);
    }
    return std::move(use_);
  }

 private:
  std::optional<std::string> InRoot(const fs::path& seen) const {
    const std::string path = seen.lexically_normal();
    const std::string prefix = run_.root / "";
    if (!(path + "/").starts_with(prefix)) return std::nullopt;
    return path.substr(std::min(prefix.size(), path.size()));
  }

  bool IsOfATool(const fs::path& folder) {
    if (!folder.has_relative_path()) return false;
    if (const auto known = of_a_tool_.find(folder.native()); known != of_a_tool_.end())
      return known->second;
    // A project may be kept in its own environment's folder.
    const bool answer = IsToolsFolder(folder.filename().native()) ||
                        (IsEnvironment(folder) && !IsWithin(origin_, folder)) ||
                        IsOfATool(folder.parent_path());
    return of_a_tool_[folder.native()] = answer;
  }

  void Read(const fs::path& seen, const fs::path& real, const Opened& opened) {
    const absl::Time modified = absl::FromUnixNanos(opened.modified_ns);
    const bool was_there = absl::FromUnixNanos(opened.changed_ns) < context_.start;
    struct stat file = {};
    const bool exists = stat(real.c_str(), &file) == 0;
    const bool is_the_real_one =
        exists && file.st_size == opened.size && absl::TimeFromTimespec(file.st_mtim) == modified;
    // All runs share the paths of --allow-write, and may change them.
    if (IsBelowAny(real, writable_) && modified > job_start_) {
      if (was_there) Observe(Observation::KIND_SHARED_READ, real);
      return;
    }
    if (!is_the_real_one) {
      std::error_code ignored;
      const bool is_own = (run_.has_view() || seen != real) && fs::exists(run_.Own(seen), ignored);
      const bool is_replaced =
          exists ? Changed(file) > job_start_ : was_there && !(is_own && run_.has_view());
      if (is_replaced && (was_there || !is_own) && !IsBelowAny(real, writable_))
        Observe(Observation::KIND_INPUT_CHANGED, real);
      return;
    }
    if (Changed(file) > job_start_) Observe(Observation::KIND_INPUT_CHANGED, real);
    if (modified > context_.recorded) Observe(Observation::KIND_NEWER_THAN_RECORD, real);
    if (IsWithin(real, origin_) && !IsBelowAny(real, declared_)) NoteIfCheckpoint(real);
    use_.inputs.insert(real);
    // The probe digests outside modules itself. A password could be guessed from its digest.
    const bool is_outside_module = real.extension() == ".py" && !IsWithin(real, origin_);
    if (!is_outside_module && !IsCredentials(real.native()) && !IsBelowAny(real, declared_))
      use_.data.insert(real);
  }

  void Listed(const fs::path& real) {
    // These folders change all the time, since they hold twinrun's own or other temporary files.
    const auto holds = [&](const fs::path& path) { return IsWithin(path, real); };
    if (holds(origin_) || std::ranges::any_of(context_.ignored, holds) || real == "/dev/shm" ||
        IsBelowAny(real, writable_) || IsOfATool(real)) {
      return;
    }
    struct stat folder = {};
    if (stat(real.c_str(), &folder) == 0 && absl::TimeFromTimespec(folder.st_mtim) > job_start_)
      Observe(Observation::KIND_INPUT_CHANGED, real);
  }

  void Missed(std::string_view relative) {
    for (; !relative.empty(); relative = SplitPath(relative).first) {
      if (!lacking_.contains(std::string(relative))) continue;
      // A folder that the run has made for itself is most likely one of outputs.
      std::error_code ignored;
      const bool is_made = fs::is_directory(run_.Own(run_.root / relative), ignored);
      Observe(Observation::KIND_LACKED, origin_ / relative, is_made ? "it made its own" : "");
    }
  }

  // Folders with modules are skipped, since Python lists those whatever the script wants.
  void NoteLackingIn(const std::string& folder) {
    const auto is_module = [&](const auto& file) {
      return file.first.ends_with(".py") && SplitPath(file.first).first == folder;
    };
    for (auto path = lacking_.lower_bound(folder + "/");
         path != lacking_.end() && path->starts_with(folder + "/"); ++path) {
      if (SplitPath(*path).first != folder) continue;
      if (std::ranges::none_of(stored_, is_module))
        Observe(Observation::KIND_LACKED, origin_ / *path, "it listed the folder");
      return;
    }
  }

  void Refused(const fs::path& real, const std::string& verb) {
    fs::path nearest = real;
    while (access(nearest.c_str(), F_OK) != 0 && nearest.has_relative_path())
      nearest = nearest.parent_path();
    // The write worked: the run replaced its link to a large real file with a file of its own.
    std::error_code ignored;
    if (!run_.has_view() && IsWithin(real, origin_) &&
        fs::is_regular_file(
            fs::symlink_status(run_.root / real.lexically_relative(origin_), ignored)) &&
        !stored_.contains(real.lexically_relative(origin_).native()) &&
        fs::file_size(real, ignored) > kLargestMirroredCopy) {
      return;
    }
    // A plain run would have been refused too, or the write is a tool's and nothing rests on it.
    if (access(nearest.c_str(), W_OK) != 0 || IsOfTheSystem(real.native()) || IsOfATool(real) ||
        !refused_.insert(real).second) {
      return;
    }
    Observation& seen = use_.observations.emplace_back();
    seen.set_kind(Observation::KIND_WRITE_REFUSED);
    seen.set_subject(ValidUtf8(real.native()));
    seen.set_detail(verb);
  }

  void NoteIfCheckpoint(const fs::path& real) {
    if (!IsCheckpointName(real)) return;
    const fs::path own = run_.Own(run_.root / real.lexically_relative(origin_));
    struct stat file = {};
    const bool is_rewritten =
        stat(own.c_str(), &file) == 0 && absl::TimeFromTimespec(file.st_mtim) > context_.start;
    Observe(Observation::KIND_CHECKPOINT_READ, real, is_rewritten ? "it wrote that too" : "");
  }

  void Observe(Observation::Kind kind, const fs::path& real, const char* detail = "") {
    Observation& seen = use_.observations.emplace_back();
    seen.set_kind(kind);
    seen.set_detail(detail);
    seen.set_subject(NameOfInput(context_.job, real));
  }

  const FileUseContext& context_;
  const RunFolder& run_;
  fs::path origin_;
  absl::Time job_start_;
  std::vector<fs::path> writable_;
  std::vector<fs::path> declared_;
  absl::flat_hash_map<std::string_view, const Entry*> stored_;
  absl::flat_hash_map<std::string, bool> of_a_tool_;
  std::set<std::string> lacking_;
  std::set<fs::path> refused_;
  FileUse use_;
};

}  // namespace

bool IsOfTheSystem(std::string_view path) {
  static const RE2 pattern(
      R"(^/(?:proc|sys|etc|run/(?:user|systemd|udev|nvidia[^/]*|secrets)|bin|sbin|lib(?:64)?|nix/store|var/cache)"
      R"(|usr/(?:local/)?(?:bin|include|lib[^/]*|share|cuda[^/]*))(?:/|$))"
      R"(|/(?:(?:site|dist)-packages|lib/python3[^/]*|torchinductor_[^/]*|torch_extensions)"
      R"(|[^/]*\.(?:dist|egg)-info|\.triton|\.nv|fontconfig|matplotlib|\.cache/(?:pip|uv))(?:/|$))"
      R"(|\.(?:so(?:\.\d+)*|pyc|lock)$|\(deleted\)$)",
      RE2::Latin1);
  return RE2::PartialMatch(path, pattern) ||
         (path.starts_with("/dev/") && !path.starts_with("/dev/shm/"));
}

bool IsCheckpointName(const fs::path& path) {
  static constexpr std::string_view kSuffixes[] = {".pt",          ".pth",   ".ckpt",
                                                   ".safetensors", ".keras", ".pth.tar"};
  return std::ranges::any_of(kSuffixes,
                             [&](auto suffix) { return path.native().ends_with(suffix); });
}

FileUse ReadFileUse(std::string_view log, const FileUseContext& context) {
  Reader reader(context);
  const std::vector<std::string_view> fields = absl::StrSplit(log, '\0');
  for (size_t at = 0; at + 2 < fields.size() && !fields[at].empty(); at += 2) {
    if (!fields[at + 1].starts_with('/')) continue;
    reader.Add(static_cast<FileEvent>(fields[at][0]), std::string(fields[at].substr(1)),
               fields[at + 1]);
  }
  return std::move(reader).Finish();
}

std::string NameOfInput(const v1::Job& job, const fs::path& path) {
  const bool is_inside = IsWithin(path, OriginalRoot(job));
  return ValidUtf8((is_inside ? path.lexically_relative(OriginalPath(job, ".")) : path).native());
}

}  // namespace twinrun
