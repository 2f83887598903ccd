// Tells the error of the rank that failed from those of the ranks that then lost it.

#ifndef PLATFORM_FOLLOW_ON_ERROR_H_
#define PLATFORM_FOLLOW_ON_ERROR_H_

#include <algorithm>
#include <array>
#include <string_view>

#include "absl/strings/match.h"

namespace twinrun {

// Whether the exception is one that gloo, NCCL, a store or a launcher raises when a rank has gone.
inline bool IsFollowOnError(std::string_view exception) {
  static constexpr std::array kSigns = {
      "Connection closed", "Connection reset",       "Broken pipe",           "ncclRemoteError",
      "ChildFailedError",  "DistNetworkError",       "DistStoreError",        "SignalException",
      "Rendezvous",        "ProcessRaisedException", "ProcessExitedException"};
  return std::ranges::any_of(kSigns,
                             [&](const char* sign) { return absl::StrContains(exception, sign); });
}

}  // namespace twinrun

#endif  // PLATFORM_FOLLOW_ON_ERROR_H_
