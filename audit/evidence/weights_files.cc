#include "audit/evidence/weights_files.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <string_view>
#include <utility>

#include "absl/status/status_macros.h"
#include "absl/status/statusor.h"
#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "audit/evidence/archives.h"
#include "audit/evidence/bag.h"
#include "google/protobuf/struct.pb.h"
#include "platform/json.h"
#include "re2/re2.h"

namespace twinrun {
namespace {

using absl::StrCat;

constexpr uint64_t kLongestHeader = uint64_t{100} << 20;
constexpr size_t kWeightsPiece = size_t{1} << 20;

std::string TorchName(const std::string& dtype) {
  if (dtype == "F8_E4M3") return "float8_e4m3fn";
  std::string name = absl::AsciiStrToLower(dtype);
  for (const auto& [letters, word] :
       {std::pair("bf", "bfloat"), {"f", "float"}, {"i", "int"}, {"u", "uint"}, {"c", "complex"}}) {
    if (name.starts_with(letters)) return name.replace(0, std::string_view(letters).size(), word);
  }
  return name;
}

// Returns the size in bytes, or 0 for an unknown dtype.
int64_t ElementSize(std::string_view dtype) {
  int bits = dtype == "bool" ? 8 : 0;
  RE2::PartialMatch(dtype, "^(?:b?float|u?int|complex)(8|16|32|64|128)", &bits);
  return bits / 8;
}

int64_t WholeNumber(const google::protobuf::Value& value) {
  return value.number_value() >= 0 && value.number_value() < 0x1p53
             ? static_cast<int64_t>(value.number_value())
             : -1;
}

// Whether the whole tensor lies within a storage of `elements` elements.
bool Fits(const StoredTensor& tensor, int64_t elements) {
  long double last = tensor.offset;
  for (size_t i = 0; i < tensor.shape.size(); ++i) {
    if (tensor.shape[i] < 0 || tensor.strides[i] < 0) return false;
    last += static_cast<long double>(tensor.shape[i] - 1) * tensor.strides[i];
  }
  return tensor.offset >= 0 && last < elements;
}

void Gather(const StoredTensor& tensor, size_t dimension, const char* start, int64_t size,
            std::string& piece, Sha256& sha256) {
  if (dimension == tensor.shape.size()) {
    piece.append(start, size);
  } else if (dimension + 1 == tensor.shape.size() && tensor.strides[dimension] == 1) {
    piece.append(start, size * tensor.shape[dimension]);
  } else {
    for (int64_t i = 0; i < tensor.shape[dimension]; ++i)
      Gather(tensor, dimension + 1, start + i * tensor.strides[dimension] * size, size, piece,
             sha256);
  }
  if (piece.size() < kWeightsPiece) return;
  sha256.Add(piece);
  piece.clear();
}

}  // namespace

absl::Status WeightsFiles::Keep(const std::string& name, StoredTensor tensor) {
  // The prefix that torch.compile's wrapper adds is not part of a tensor's name.
  const std::string key = absl::StrReplaceAll(name, {{"_orig_mod.", ""}});
  if (tensors_.emplace(key, std::move(tensor)).second) return absl::OkStatus();
  return absl::InvalidArgumentError(
      StrCat("there are two tensors named ", key, ". Give the files of one model"));
}

absl::Status WeightsFiles::AddSafetensors(const fs::path& path) {
  absl::Status unknown = absl::InvalidArgumentError(
      "it is neither safetensors nor a zip from torch.save, or is damaged");
  ABSL_ASSIGN_OR_RETURN(const std::string start, ReadFile(path, 0, sizeof(uint64_t)));
  uint64_t size = 0;
  std::memcpy(&size, start.data(), start.size());
  if (size > kLongestHeader) return unknown;
  ABSL_ASSIGN_OR_RETURN(const std::string json, ReadFile(path, sizeof size, size));
  google::protobuf::Struct header;
  if (!ParseJson(json, header).ok()) return unknown;
  for (const auto& [name, value] : header.fields()) {
    if (name == "__metadata__") continue;
    auto fields = value.struct_value().fields();
    const auto& span = fields["data_offsets"].list_value().values();
    if (span.size() != 2 || WholeNumber(span[0]) < 0) return unknown;
    StoredTensor tensor = {path, TorchName(fields["dtype"].string_value())};
    std::ranges::transform(fields["shape"].list_value().values(), std::back_inserter(tensor.shape),
                           WholeNumber);
    tensor.strides.resize(tensor.shape.size());
    int64_t stride = 1;
    for (size_t i = tensor.shape.size(); i-- > 0;) {
      tensor.strides[i] = stride;
      if (__builtin_mul_overflow(stride, tensor.shape[i], &stride)) return unknown;
    }
    tensor.start = static_cast<int64_t>(sizeof size + size) + WholeNumber(span[0]);
    ABSL_RETURN_IF_ERROR(Keep(name, std::move(tensor)));
  }
  return absl::OkStatus();
}

absl::Status WeightsFiles::AddTorchZip(const fs::path& path) {
  ABSL_ASSIGN_OR_RETURN(TemporaryFolder made, TemporaryFolder::Short());
  const fs::path folder = unpacked_.emplace_back(std::move(made)).path();
  ABSL_RETURN_IF_ERROR(Unzip(path, folder));
  ABSL_ASSIGN_OR_RETURN(const std::vector<std::string> tops, ListFolder(folder));
  const fs::path top = folder / (tops.size() == 1 ? tops[0] : "");
  const absl::StatusOr<std::string> pickle = bag::ReadText(top / "data.pkl");
  if (!pickle.ok())
    return absl::InvalidArgumentError("it is a zip file, but not one from torch.save");
  if (ReadFile(top / "byteorder", 0, 8).value_or("little") != "little")
    return absl::InvalidArgumentError("it is from a big-endian machine");
  ABSL_ASSIGN_OR_RETURN(auto found, PickledTensors(*pickle));
  for (auto& [name, tensor] : found) {
    if (!bag::IsSafePath(tensor.storage)) tensor = {};
    tensor.storage = top / "data" / tensor.storage;
    ABSL_RETURN_IF_ERROR(Keep(name, std::move(tensor)));
  }
  return absl::OkStatus();
}

absl::StatusOr<std::vector<fs::path>> WeightsFiles::FilesAt(const fs::path& path) {
  std::error_code error;
  if (fs::is_regular_file(path, error)) return std::vector{path};
  if (!fs::is_directory(path, error)) return absl::NotFoundError("there is no such file");
  ABSL_ASSIGN_OR_RETURN(const std::vector<std::string> names, ListFolder(path));
  for (const char* pattern : {R"(.*\.safetensors)", R"((?:pytorch|adapter)_model.*\.bin)"}) {
    std::vector<fs::path> files;
    for (const std::string& name : names) {
      if (RE2::FullMatch(name, pattern)) files.push_back(path / name);
    }
    if (!files.empty()) return files;
  }
  return absl::InvalidArgumentError(
      "it holds no .safetensors or pytorch_model .bin file. Name the file itself");
}

absl::Status WeightsFiles::Add(const fs::path& path) {
  ABSL_ASSIGN_OR_RETURN(const std::string start, ReadFile(path, 0, 4));
  return start == "PK\x03\x04" ? AddTorchZip(path) : AddSafetensors(path);
}

absl::Status WeightsFiles::Digest(const std::string& name, Sha256& sha256) const {
  const StoredTensor& tensor = tensors_.at(name);
  const int64_t size = ElementSize(tensor.dtype);
  absl::Status damaged = absl::InvalidArgumentError(
      StrCat(name, " is of a kind that cannot be read, or is cut short"));
  if (size == 0 || tensor.shape.size() != tensor.strides.size()) return damaged;
  if (std::ranges::count(tensor.shape, 0) > 0) return absl::OkStatus();
  const absl::StatusOr<Fd> file = OpenFile(tensor.storage, O_RDONLY);
  if (!file.ok()) return damaged;
  const int64_t length = lseek(file->get(), 0, SEEK_END);
  if (!Fits(tensor, (length - tensor.start) / size)) return damaged;
  void* memory = mmap(nullptr, length, PROT_READ, MAP_PRIVATE, file->get(), 0);
  if (memory == MAP_FAILED) return FileError("map", tensor.storage);
  std::string piece;
  Gather(tensor, 0, static_cast<const char*>(memory) + tensor.start + tensor.offset * size, size,
         piece, sha256);
  sha256.Add(piece);
  munmap(memory, length);
  return absl::OkStatus();
}

}  // namespace twinrun
