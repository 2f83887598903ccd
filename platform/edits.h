// Applies an edit of a patch to the text of its file.

#ifndef PLATFORM_EDITS_H_
#define PLATFORM_EDITS_H_

#include <string>

#include "absl/status/status.h"

namespace twinrun {

// Takes a v1::Edit. Gives OUT_OF_RANGE, and changes nothing, if that does not lie within the text.
template <typename Edit>
absl::Status ApplyEdit(const Edit& edit, std::string& text) {
  if (edit.offset() < 0 || edit.length() < 0 || edit.offset() > std::ssize(text) - edit.length())
    return absl::OutOfRangeError("the patch does not fit " + edit.file());
  text.replace(edit.offset(), edit.length(), edit.text());
  return absl::OkStatus();
}

}  // namespace twinrun

#endif  // PLATFORM_EDITS_H_
