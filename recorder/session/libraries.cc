#include "recorder/session/libraries.h"

#include <dlfcn.h>
#include <link.h>

#include <algorithm>
#include <cstring>
#include <filesystem>
#include <span>

namespace twinrun {
namespace {

std::string Hex(std::span<const uint8_t> bytes) {
  std::string hex;
  for (const uint8_t byte : bytes) {
    hex += "0123456789abcdef"[byte >> 4];
    hex += "0123456789abcdef"[byte & 15];
  }
  return hex;
}

std::string BuildId(const dl_phdr_info& library) {
  for (const Elf64_Phdr& segment : std::span(library.dlpi_phdr, library.dlpi_phnum)) {
    if (segment.p_type != PT_NOTE) continue;
    const size_t alignment = segment.p_align == 8 ? 8 : 4;
    const auto aligned = [&](size_t size) { return (size + alignment - 1) & ~(alignment - 1); };
    // NOLINTNEXTLINE(performance-no-int-to-ptr): the loader gives addresses as integers.
    const auto* notes = reinterpret_cast<const uint8_t*>(library.dlpi_addr + segment.p_vaddr);
    for (size_t at = 0; at + sizeof(Elf64_Nhdr) <= segment.p_memsz;) {
      Elf64_Nhdr note;
      std::memcpy(&note, notes + at, sizeof note);
      const size_t contents = aligned(at + sizeof note + note.n_namesz);
      if (contents + note.n_descsz > segment.p_memsz) break;
      if (note.n_type == NT_GNU_BUILD_ID) return Hex({notes + contents, note.n_descsz});
      at = aligned(contents + note.n_descsz);
    }
  }
  return "";
}

// Looks in the loaded library `file`, and in libtorch_cuda, which may have it linked statically.
template <typename Function>
Function* FindLoaded(std::string_view file, const char* symbol) {
  for (const Library& library : LoadedLibraries()) {
    const std::string_view name =
        std::string_view(library.path).substr(library.path.rfind('/') + 1);
    if (!name.starts_with(file) && !name.starts_with("libtorch_cuda.")) continue;
    void* handle = dlopen(library.path.c_str(), RTLD_NOLOAD | RTLD_LAZY);
    if (void* found = handle == nullptr ? nullptr : dlsym(handle, symbol)) {
      return reinterpret_cast<Function*>(found);
    }
  }
  return nullptr;
}

std::string Dotted(int major, int minor, int patch = -1) {
  return std::to_string(major) + "." + std::to_string(minor) +
         (patch < 0 ? "" : "." + std::to_string(patch));
}

}  // namespace

std::vector<Library> LoadedLibraries() {
  std::vector<Library> libraries;
  dl_iterate_phdr(
      [](dl_phdr_info* library, size_t, void* list) {
        static_cast<std::vector<Library>*>(list)->push_back(
            {library->dlpi_name, BuildId(*library)});
        return 0;
      },
      &libraries);
  return libraries;
}

std::map<std::string, std::string> NumericLibraries() {
  static constexpr std::string_view kStems[] = {
      "torch",    "c10",      "mkl",   "openblas", "scipy_openblas", "blis",
      "dnnl",     "sleef",    "omp",   "gomp",     "iomp",           "m.",
      "m-",       "cuda",     "cudnn", "cublas",   "cufft",          "curand",
      "cusolver", "cusparse", "nccl",  "nvrtc",    "tensorflow",     "jax_common"};
  std::map<std::string, std::string> found;
  for (const auto& [path, build_id] : LoadedLibraries()) {
    const std::string name = path.substr(path.rfind('/') + 1);
    const auto names_it = [&](std::string_view stem) { return name.substr(3).starts_with(stem); };
    if (!name.starts_with("lib") || std::ranges::none_of(kStems, names_it)) continue;
    std::error_code ignored;
    found[name] = build_id.empty()
                      ? std::to_string(std::filesystem::file_size(path, ignored)) + " bytes"
                      : build_id;
  }
  return found;
}

std::string NvidiaLibraryVersion(std::string_view name) {
  int number = 0;
  if (name == "cuda") {
    auto* get = FindLoaded<int(int*)>("libcudart", "cudaRuntimeGetVersion");
    return get != nullptr && get(&number) == 0 ? Dotted(number / 1000, number % 1000 / 10) : "";
  }
  if (name == "nccl") {
    auto* get = FindLoaded<int(int*)>("libnccl", "ncclGetVersion");
    if (get == nullptr || get(&number) != 0) return "";
    return Dotted(number / 10000, number / 100 % 100, number % 100);
  }
  if (name != "cublas" && name != "cudnn") return "";
  // The properties 0, 1 and 2 are the major version, the minor one and the patch level.
  const std::string stem(name);
  auto* get = FindLoaded<int(int, int*)>("lib" + stem, (stem + "GetProperty").c_str());
  int parts[3] = {};
  for (int i = 0; i < 3; ++i) {
    if (get == nullptr || get(i, &parts[i]) != 0) return "";
  }
  return Dotted(parts[0], parts[1], parts[2]);
}

}  // namespace twinrun
