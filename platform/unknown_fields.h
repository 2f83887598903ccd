// Tells a message from a later version of twinrun, which must not be half obeyed.

#ifndef PLATFORM_UNKNOWN_FIELDS_H_
#define PLATFORM_UNKNOWN_FIELDS_H_

namespace twinrun {

// At any depth.
template <typename Message>
bool HasUnknownFields(const Message& message) {
  Message known = message;
  known.DiscardUnknownFields();
  return known.ByteSizeLong() != message.ByteSizeLong();
}

}  // namespace twinrun

#endif  // PLATFORM_UNKNOWN_FIELDS_H_
