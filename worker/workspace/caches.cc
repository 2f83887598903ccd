#include "worker/workspace/caches.h"

#include <algorithm>

#include "worker/workspace/mirror.h"

namespace twinrun {
namespace {

struct Cache {
  const char* variable;
  // Without that variable the cache is at $base/below. A null `base` means that it has no default.
  const char* base = nullptr;
  const char* below = "";
  // The library fails where it cannot write, so its cache starts empty unless all can be mirrored.
  bool all_or_nothing = false;
  int entries = 5'000;
};

// A variable must be listed before the caches that use it as their base.
constexpr Cache kCaches[] = {
    {"XDG_CACHE_HOME", "HOME", ".cache", false, 200},
    {"HF_HOME", "XDG_CACHE_HOME", "huggingface"},
    {"HF_HUB_CACHE"},
    {"HF_DATASETS_CACHE"},
    {"TORCH_HOME", "XDG_CACHE_HOME", "torch"},
    {"KERAS_HOME", "HOME", ".keras"},
    {"MPLCONFIGDIR"},
    {"CUDA_CACHE_PATH", "HOME", ".nv/ComputeCache", true},
    {"NUMBA_CACHE_DIR", nullptr, "", true},
    {"TORCH_EXTENSIONS_DIR", "XDG_CACHE_HOME", "torch_extensions", true},
    {"TORCHINDUCTOR_CACHE_DIR", nullptr, "", true, 20'000},
    {"TRITON_HOME", "HOME", "", true, 0},
    {"TRITON_CACHE_DIR", nullptr, "", true, 20'000},
    {"UV_CACHE_DIR", "XDG_CACHE_HOME", "uv", true, 0},
};

constexpr int64_t kCopiedBytes = 4 << 20;

}  // namespace

void MirrorCaches(const fs::path& folder, const std::vector<fs::path>& writable,
                  std::map<std::string, std::string>& environment) {
  std::map<std::string, std::string> real = environment;
  // Inductor's default is in the TMPDIR that the run will not have. Twins that each tuned their
  // kernels afresh could differ where the user's own runs do not.
  const fs::path inductors = fs::path(real["TMPDIR"].empty() ? "/tmp" : real["TMPDIR"]) /
                             ("torchinductor_" + real["USER"]);
  if (std::error_code ignored;
      real["TORCHINDUCTOR_CACHE_DIR"].empty() && fs::exists(inductors, ignored))
    real["TORCHINDUCTOR_CACHE_DIR"] = inductors;
  for (const Cache& cache : kCaches) {
    std::string& path = real[cache.variable];
    if (path.empty() && cache.base != nullptr && !real[cache.base].empty())
      path = fs::path(real[cache.base]) / cache.below;
    const auto holds_it = [&](const fs::path& top) { return IsWithin(RealPath(path), top); };
    // A cache with a relative path is in the run's own folder already.
    if (!path.starts_with('/') || !MakeFolders(folder).ok()) continue;
    if (std::ranges::any_of(writable, holds_it)) {
      environment[cache.variable] = path;
      continue;
    }
    const fs::path own = folder / cache.variable;
    MirrorBudget budget = {.entries = cache.entries, .bytes = kCopiedBytes};
    const bool is_whole = Mirror(RealPath(path), own, budget);
    if (!is_whole && cache.all_or_nothing) RemoveTree(own);
    MakeFolders(own).IgnoreError();
    environment[cache.variable] = own;
  }
}

}  // namespace twinrun
