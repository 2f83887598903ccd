#include "recorder/libraries.h"

#include <link.h>

#include <cstring>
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

}  // namespace twinrun
