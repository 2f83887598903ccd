#include "recorder/preload/own_gpus.h"

#include <algorithm>
#include <charconv>
#include <cstdio>
#include <cstdlib>
#include <cstring>

#include "recorder/preload/hook.h"
#include "recorder/preload/settings.h"

namespace twinrun::preload {
namespace {

// Takes the first item off a list with commas.
std::string_view TakeItem(std::string_view& list) {
  std::string_view item = list;
  item.remove_suffix(list.size() - std::min(list.find(','), list.size()));
  list.remove_prefix(std::min(item.size() + 1, list.size()));
  return item;
}

bool Has(std::string_view list, std::string_view item) {
  while (!list.empty()) {
    if (TakeItem(list) == item) return true;
  }
  return false;
}

std::string_view ItemAt(std::string_view list, size_t index) {
  for (index %= std::ranges::count(list, ',') + 1; index > 0; --index) TakeItem(list);
  return TakeItem(list);
}

}  // namespace

bool KeepToOwnGpus(std::string_view value, GpusText& variable) {
  std::string_view own;
  const auto take = [&](std::string_view list) { return (own = list).data() != nullptr; };
  if (!AnySetting(Tag::kGpus, take) || own.size() + kGpusVariable.size() + 2 > variable.size())
    return false;
  bool is_own = true;
  for (std::string_view rest = value; !rest.empty();) is_own = Has(own, TakeItem(rest)) && is_own;
  if (is_own) return false;
  char* const start = std::ranges::copy(kGpusVariable, variable.begin()).out;
  char* end = start;
  for (std::string_view rest = value; !rest.empty() && !own.empty();) {
    std::string_view item = TakeItem(rest);
    while (item.starts_with(' ')) item.remove_prefix(1);
    size_t index = 0;
    const bool is_number = std::from_chars(item.begin(), item.end(), index).ec == std::errc();
    // As for CUDA, the list ends at an item that names no GPU, such as -1.
    if (!is_number && !item.starts_with("GPU-") && !item.starts_with("MIG-")) break;
    if (is_number || !Has(own, item)) item = ItemAt(own, index);
    if (Has({start, end}, item)) continue;
    if (end != start) *end++ = ',';
    end = std::ranges::copy(item, end).out;
  }
  *end = '\0';
  return true;
}

}  // namespace twinrun::preload

TWINRUN_HOOK int setenv(const char* name, const char* value, int replaces) noexcept {
  using twinrun::preload::kGpusVariable;
  twinrun::preload::GpusText own;
  // The compiler takes both for non-null, though libc answers a null name with an error.
  const char* volatile given = name;
  if (given != nullptr && std::strcmp(name, "CUDA_VISIBLE_DEVICES") == 0 &&
      twinrun::preload::KeepToOwnGpus(value, own))
    value = &own[kGpusVariable.size()];
  return TWINRUN_REAL(setenv)(name, value, replaces);
}
