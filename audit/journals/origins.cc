#include "audit/journals/origins.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "audit/journals/event_trace.h"

namespace twinrun {

std::pair<int, bool> Origins::Find(v1::Cause::Kind kind, const v1::JournalSite& site,
                                   const std::string& subject, const EventPair& shown_at) {
  const auto [found, is_new] = known_.try_emplace({kind, &site, subject}, origins_.size());
  if (is_new) {
    shown_at_.push_back(&shown_at);
    origins_.push_back(
        {.kind = kind, .site = site, .subject = subject, .event = shown_at.either()});
  }
  return {found->second, is_new};
}

// A line that seeds again and again, or that makes its value itself, has no one seed that the user
// could pass.
void Origins::NoteSeed(const v1::JournalSite& site, const Taint& taint) {
  const std::string line = absl::StrCat(site.file(), ":", site.line());
  const bool is_first = seeders_.insert(&site).second;
  for (const int index : taint.traced) {
    Origin& origin = origins_[index];
    if (!is_first && origin.seeds_at == line) origin.seeds_at.clear();
    const bool is_here = origin.site.file() == site.file() && origin.site.line() == site.line();
    if (is_first && !is_here && origin.seeds_at.empty()) origin.seeds_at = line;
  }
}

void Origins::NoteRead(uint64_t storage) {
  if (const auto found = unwritten_.find(storage); found != unwritten_.end())
    read_unwritten_.insert(found->second);
}

std::vector<Origin> Origins::Finish(const std::vector<EventPair>& pairs, const SiteTable& sites,
                                    Taint& sink) && {
  const auto is_allocation = [&](int i) {
    return origins_[i].kind == v1::Cause::KIND_UNINITIALISED_MEMORY ||
           origins_[i].kind == v1::Cause::KIND_UNSEEN_WRITER;
  };
  // Memory that has been written in part is no longer the likeliest reason for its contents.
  if (!std::ranges::all_of(sink.traced, is_allocation)) std::erase_if(sink.traced, is_allocation);
  std::erase_if(sink.hinted, is_allocation);
  for (int i = 0; i < std::ssize(origins_); ++i) {
    if (is_allocation(i) && !sink.traced.contains(i) && !read_unwritten_.contains(i)) {
      origins_[i].kind = v1::Cause::KIND_UNSPECIFIED;
    } else if (origins_[i].kind != v1::Cause::KIND_UNSPECIFIED) {
      origins_[i].trace = TraceAround(pairs, shown_at_[i] - pairs.data(), sites);
    }
  }
  return std::move(origins_);
}

}  // namespace twinrun
