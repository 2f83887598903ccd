// Detects a message from a later version of twinrun, so that it is refused and not partly obeyed.

#ifndef PLATFORM_UNKNOWN_FIELDS_H_
#define PLATFORM_UNKNOWN_FIELDS_H_

namespace twinrun {

// Checks nested messages too.
template <typename Message>
bool HasUnknownFields(const Message& message) {
  Message known = message;
  known.DiscardUnknownFields();
  return known.ByteSizeLong() != message.ByteSizeLong();
}

}  // namespace twinrun

#endif  // PLATFORM_UNKNOWN_FIELDS_H_
