#include "recorder/trace/trace_reader.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <bit>
#include <cerrno>
#include <cstring>

#include "recorder/digest/instruction_set.h"

namespace twinrun::trace {
namespace {

constexpr size_t kReadAhead = size_t{256} << 10;

thread_local uint64_t read_failures = 0;

template <typename T>
T Load(const void* bytes) {
  T value;
  std::memcpy(&value, bytes, sizeof value);
  return value;
}

// Reads a payload's fields. After running past its end it gives zeros, and ok() is false.
class Fields {
 public:
  explicit Fields(std::string_view payload) : rest_(payload) {}

  uint64_t Number() {
    uint64_t number = 0;
    for (int shift = 0; shift < 63 && !rest_.empty(); shift += 7) {
      const auto byte = static_cast<uint8_t>(rest_.front());
      rest_.remove_prefix(1);
      number |= uint64_t{byte & 0x7fU} << shift;
      if (byte < 0x80) return number;
    }
    return Fail();
  }

  // The length of a list whose items take at least `item_size` bytes each.
  size_t Count(size_t item_size) {
    const uint64_t count = Number();
    return count <= rest_.size() / item_size ? count : Fail();
  }

  std::string_view Text() {
    const size_t size = Count(1);
    const std::string_view text = rest_.substr(0, size);
    rest_.remove_prefix(size);
    return text;
  }

  template <typename T>
  T Fixed() {
    if (rest_.size() < sizeof(T)) {
      Fail();
      return {};
    }
    const T value = Load<T>(rest_.data());
    rest_.remove_prefix(sizeof(T));
    return value;
  }

  bool ok() const { return ok_; }
  bool done() const { return rest_.empty(); }

 private:
  uint64_t Fail() {
    ok_ = false;
    rest_ = {};
    return 0;
  }

  std::string_view rest_;
  bool ok_ = true;
};

}  // namespace

uint64_t ReadFailures() { return read_failures; }

void NoteReadFailure() { ++read_failures; }

const StreamInfo* Reader::Stream() {
  if (!stream_ && state_ == State::kCutShort && ReadFileHeader()) ReadFrame();
  return stream_ ? &*stream_ : nullptr;
}

const Record* Reader::Next() {
  if (Stream() == nullptr) return nullptr;
  while (state_ == State::kCutShort) {
    const std::optional<FrameType> type = ReadFrame();
    if (!type) break;
    if (type == FrameType::kRecord) return &record_;
  }
  return nullptr;
}

// Makes `size` bytes from `position_` available, if the file has them.
bool Reader::Fill(size_t size) {
  if (buffer_.size() - position_ >= size) return true;
  buffer_.erase(0, position_);
  buffer_offset_ += position_;
  position_ = 0;
  const int fd = open(path_.c_str(), O_RDONLY | O_CLOEXEC);
  if (fd < 0) {
    if (errno != ENOENT) NoteReadFailure();
    return false;
  }
  struct stat file = {};
  if (fstat(fd, &file) != 0) {
    NoteReadFailure();
  } else if (static_cast<uint64_t>(file.st_size) > buffer_offset_) {
    size_t have = buffer_.size();
    const size_t want = std::min(std::max(size, kReadAhead), file.st_size - buffer_offset_);
    buffer_.resize(std::max(have, want));
    while (have < want) {
      const ssize_t got = pread(fd, &buffer_[have], want - have, buffer_offset_ + have);
      if (got < 0) NoteReadFailure();
      if (got <= 0) break;
      have += got;
    }
    buffer_.resize(have);
  }
  close(fd);
  return buffer_.size() >= size;
}

bool Reader::ReadFileHeader() {
  const bool whole = Fill(kFileHeaderSize);
  if (!kMagic.starts_with(std::string_view(buffer_).substr(0, kMagic.size()))) {
    return Damaged("this is not a twinrun trace");
  }
  if (!whole) return false;
  if (const auto version = Load<uint16_t>(&buffer_[kMagic.size()]); version != kVersion) {
    return Damaged("format version " + std::to_string(version) + " needs a newer twinrun");
  }
  return true;
}

// Reads, checks and parses one frame. Returns nothing if the frame is incomplete or damaged.
std::optional<FrameType> Reader::ReadFrame() {
  constexpr size_t kBefore = sizeof(Digest) + sizeof(FrameHeader);
  if (!Fill(kBefore)) return std::nullopt;
  const auto header = Load<FrameHeader>(&buffer_[position_ + sizeof(Digest)]);
  if (header.check != HeaderCheck(header.payload_size, header.type) ||
      header.payload_size > kMaxPayloadSize) {
    Damaged("a frame's header is wrong");
    return std::nullopt;
  }
  const size_t covered = kBefore + header.payload_size;
  if (!Fill(covered + sizeof(Digest))) return std::nullopt;
  Digest checksum;
  BestInstructionSet().hash(&buffer_[position_], covered, &checksum);
  if (checksum != Load<Digest>(&buffer_[position_ + covered])) {
    Damaged("a frame's checksum is wrong");
    return std::nullopt;
  }

  const std::string_view payload(&buffer_[position_ + kBefore], header.payload_size);
  const bool sound = !stream_ ? header.type == FrameType::kStream && ParseStream(payload)
                     : header.type == FrameType::kSlots ? ParseSlots(payload)
                     : header.type == FrameType::kRecord
                         ? ParseRecord(payload)
                         : header.type == FrameType::kEnd && ParseEnd(payload);
  if (!sound) {
    Damaged("a frame is malformed");
    return std::nullopt;
  }
  position_ += covered;
  if (header.type == FrameType::kEnd) {
    state_ = State::kComplete;
    if (Fill(sizeof(Digest) + 1)) Damaged("bytes follow the end");
  }
  return header.type;
}

bool Reader::ParseStream(std::string_view payload) {
  Fields fields(payload);
  StreamInfo stream = {.key = std::string(fields.Text()),
                       .rank = static_cast<int32_t>(fields.Number()),
                       .flags = static_cast<uint32_t>(fields.Number())};
  if (!fields.ok() || !fields.done()) return false;
  stream_ = std::move(stream);
  return true;
}

bool Reader::ParseSlots(std::string_view payload) {
  ++slots_version_;
  Fields fields(payload);
  while (!fields.done()) {
    const uint64_t number = fields.Number();
    const uint64_t component = fields.Number();
    const uint64_t flags = fields.Number();
    // Each lower slot took bytes of the file, which bounds the memory that a forged number costs.
    if (number >= kMaxSlots || number > buffer_offset_ + buffer_.size() || component < 1 ||
        component > kLastComponent || flags > kAllSlotFlags) {
      return false;
    }
    if (number >= slots_.size()) slots_.resize(number + 1);
    Slot& slot = slots_[number].emplace();
    slot.component = static_cast<Component>(component);
    slot.flags = static_cast<uint32_t>(flags);
    slot.name = fields.Text();
    slot.dtype = fields.Text();
    slot.shape.resize(fields.Count(1));
    for (int64_t& length : slot.shape) length = static_cast<int64_t>(fields.Number());
  }
  return fields.ok();
}

bool Reader::ParseRecord(std::string_view payload) {
  Fields fields(payload);
  const uint64_t kind = fields.Number();
  if (kind < 1 || kind > static_cast<uint8_t>(RecordKind::kClosing)) return false;
  record_.kind = static_cast<RecordKind>(kind);
  record_.step = static_cast<int64_t>(fields.Number());
  record_.time_ns = static_cast<int64_t>(fields.Number());
  record_.recorder_ns = static_cast<int64_t>(fields.Number());
  record_.label = fields.Text();
  record_.entries.resize(fields.Count(1 + sizeof(Digest)));
  uint64_t slot = 0;
  for (Entry& entry : record_.entries) {
    const uint64_t zigzag = fields.Number();
    slot += (zigzag >> 1) ^ -(zigzag & 1);
    if (slot >= slots_.size() || !slots_[slot]) return false;
    entry = {.slot = static_cast<uint32_t>(slot), .value = fields.Fixed<Digest>()};
  }
  return fields.ok() && fields.done();
}

bool Reader::ParseEnd(std::string_view payload) {
  Fields fields(payload);
  const uint64_t reason = fields.Number();
  if (reason < 1 || reason > static_cast<uint8_t>(EndReason::kFailed)) return false;
  end_reason_ = static_cast<EndReason>(reason);
  // The seek points are for other readers: every audit reads a trace from its start.
  for (size_t numbers = 2 * fields.Count(2); numbers > 0; --numbers) fields.Number();
  const auto own_offset = fields.Fixed<uint64_t>();
  return fields.ok() && fields.done() && own_offset == buffer_offset_ + position_ + sizeof(Digest);
}

bool Reader::Damaged(std::string_view what) {
  state_ = State::kDamaged;
  damage_ = std::string(what) + " (at byte " + std::to_string(buffer_offset_ + position_) + ")";
  return false;
}

std::optional<double> ScalarValue(const Slot& slot, const Entry& entry) {
  if ((slot.flags & kSlotScalar) == 0) return std::nullopt;
  const uint8_t* bytes = entry.value.data();
  if (slot.dtype == "float32") return Load<float>(bytes);
  if (slot.dtype == "float64") return Load<double>(bytes);
  if (slot.dtype == "float16") return static_cast<double>(Load<_Float16>(bytes));
  if (slot.dtype == "bfloat16") return std::bit_cast<float>(uint32_t{Load<uint16_t>(bytes)} << 16);
  if (slot.dtype == "int32") return Load<int32_t>(bytes);
  if (slot.dtype == "int64") return static_cast<double>(Load<int64_t>(bytes));
  return std::nullopt;
}

}  // namespace twinrun::trace
