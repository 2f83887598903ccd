#include "recorder/trace/trace_writer.h"

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>
#include <utility>

#include "recorder/digest/instruction_set.h"

namespace twinrun::trace {
namespace {

int WriteAll(int fd, std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t written = write(fd, bytes.data(), bytes.size());
    if (written < 0 && errno != EINTR) return errno;
    if (written > 0) bytes.remove_prefix(written);
  }
  return 0;
}

std::string Identity(const Slot& slot) {
  return std::string{static_cast<char>(slot.component), static_cast<char>(slot.flags)} + slot.name;
}

template <typename T>
std::string_view BytesOf(const T& value) {
  return {reinterpret_cast<const char*>(&value), sizeof value};
}

}  // namespace

Writer::~Writer() {
  if (fd_ >= 0) close(fd_);
}

int Writer::Open(const std::string& path, const StreamInfo& stream) {
  fd_ = open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
  if (fd_ < 0) return error_ = errno;
  buffer_.append(kMagic).append(BytesOf(kVersion));
  error_ = WriteAll(fd_, buffer_);
  file_size_ = buffer_.size();
  if ((stream.flags & kStreamPooled) != 0) reopened_path_ = path;
  BeginFrame();
  PutText(stream.key);
  PutNumber(stream.rank);
  PutNumber(stream.flags);
  EndFrame(FrameType::kStream);
  return Flush();
}

uint32_t Writer::Define(Slot slot) {
  const auto [found, is_new] = slot_numbers_.try_emplace(Identity(slot), slots_.size());
  if (is_new) {
    slots_.push_back({.slot = std::move(slot)});
  } else if (slots_[found->second].slot != slot) {
    slots_[found->second] = {.slot = std::move(slot)};
  }
  return found->second;
}

std::optional<uint32_t> Writer::Find(const Slot& slot) const {
  const auto found = slot_numbers_.find(Identity(slot));
  return found == slot_numbers_.end() ? std::nullopt : std::optional(found->second);
}

int Writer::Append(const Record& record) {
  for (const Entry& entry : record.entries) {
    if (entry.slot >= slots_.size() || entry.slot >= kMaxSlots) return error_ = EINVAL;
  }
  if (record.kind == RecordKind::kStep && record.step % kStepsPerSeekPoint == 0) {
    seek_points_.push_back({.step = record.step, .offset = file_size_});
    for (KnownSlot& known : slots_) known.written = false;
  }
  PutUnwrittenSlots(record);

  BeginFrame();
  PutNumber(static_cast<uint8_t>(record.kind));
  PutNumber(record.step);
  PutNumber(record.time_ns);
  PutNumber(record.recorder_ns);
  PutText(record.label);
  PutNumber(record.entries.size());
  int64_t previous = 0;
  for (const Entry& entry : record.entries) {
    const int64_t delta = entry.slot - std::exchange(previous, entry.slot);
    PutNumber(delta >= 0 ? 2 * delta : -2 * delta - 1);
    buffer_.append(BytesOf(entry.value));
  }
  EndFrame(FrameType::kRecord);
  return Flush();
}

int Writer::Close(EndReason reason) {
  BeginFrame();
  PutNumber(static_cast<uint8_t>(reason));
  PutNumber(seek_points_.size());
  for (const SeekPoint& point : seek_points_) {
    PutNumber(point.step);
    PutNumber(point.offset);
  }
  // Lets a reader find this frame from the end of the file.
  buffer_.append(BytesOf(file_size_));
  EndFrame(FrameType::kEnd);
  if (Flush() == 0 && fd_ >= 0 && close(std::exchange(fd_, -1)) != 0) error_ = errno;
  return error_;
}

void Writer::PutUnwrittenSlots(const Record& record) {
  bool any = false;
  for (const Entry& entry : record.entries) {
    KnownSlot& known = slots_[entry.slot];
    if (std::exchange(known.written, true)) continue;
    if (!std::exchange(any, true)) BeginFrame();
    PutNumber(entry.slot);
    PutNumber(static_cast<uint8_t>(known.slot.component));
    PutNumber(known.slot.flags);
    PutText(known.slot.name);
    PutText(known.slot.dtype);
    PutNumber(known.slot.shape.size());
    for (const int64_t length : known.slot.shape) PutNumber(length);
  }
  if (any) EndFrame(FrameType::kSlots);
}

void Writer::BeginFrame() {
  frame_start_ = buffer_.size();
  buffer_.append(sizeof(FrameHeader), '\0');
}

void Writer::EndFrame(FrameType type) {
  const size_t payload = buffer_.size() - frame_start_ - sizeof(FrameHeader);
  if (payload > kMaxPayloadSize) error_ = EFBIG;
  const auto size = static_cast<uint32_t>(payload);
  const FrameHeader header = {size, type, 0, HeaderCheck(size, type)};
  std::memcpy(&buffer_[frame_start_], &header, sizeof header);
  const size_t covered = frame_start_ - sizeof(Digest);
  Digest checksum;
  BestInstructionSet().hash(&buffer_[covered], buffer_.size() - covered, &checksum);
  buffer_.append(BytesOf(checksum));
}

void Writer::PutNumber(uint64_t number) {
  for (; number >= 0x80; number >>= 7) buffer_.push_back(static_cast<char>(number | 0x80));
  buffer_.push_back(static_cast<char>(number));
}

void Writer::PutText(std::string_view text) {
  PutNumber(text.size());
  buffer_.append(text);
}

int Writer::Flush() {
  const std::string_view frames = std::string_view(buffer_).substr(sizeof(Digest));
  if (error_ == 0 && fd_ < 0) {
    fd_ = open(reopened_path_.c_str(), O_WRONLY | O_APPEND | O_CLOEXEC);
    if (fd_ < 0) error_ = errno;
  }
  if (error_ == 0) error_ = WriteAll(fd_, frames);
  if (!reopened_path_.empty() && fd_ >= 0) close(std::exchange(fd_, -1));
  file_size_ += frames.size();
  buffer_.erase(0, frames.size());
  return error_;
}

}  // namespace twinrun::trace
