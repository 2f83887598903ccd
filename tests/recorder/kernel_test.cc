// The GPU kernel's source, run lane by lane, against the stock xxHash library.

#include <gtest/gtest.h>
#include <sys/mman.h>
#include <xxhash.h>

#include <algorithm>
#include <numeric>
#include <random>
#include <string>

#include "recorder/cuda/batch.h"
#include "tests/support/nvidia/lane_by_lane.h"

namespace twinrun::cuda {
namespace {

constexpr int64_t kChunk = 32768;

std::string Oracle(std::string_view bytes) {
  if (bytes.size() <= kChunk) {
    XXH128_canonical_t digest;
    XXH128_canonicalFromHash(&digest, XXH3_128bits(bytes.data(), bytes.size()));
    return {reinterpret_cast<const char*>(&digest), sizeof digest};
  }
  std::string list;
  for (size_t at = 0; at < bytes.size(); at += kChunk) list += Oracle(bytes.substr(at, kChunk));
  return Oracle(list);
}

// Random bytes between two pages that cannot be read.
std::string_view Bytes() {
  constexpr size_t kPage = 4096;
  constexpr size_t kSize = 2050 * kChunk;
  static const char* const kBytes = [] {
    auto* all = static_cast<char*>(
        mmap(nullptr, kSize + 2 * kPage, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
    mprotect(all + kPage, kSize, PROT_READ | PROT_WRITE);
    std::generate_n(reinterpret_cast<uint64_t*>(all + kPage), kSize / 8, std::mt19937_64(0));
    return all + kPage;
  }();
  return {kBytes, kSize};
}

twinrun_entry EntryOf(std::string_view bytes, int16_t form = TWINRUN_DIGEST) {
  // NOLINTNEXTLINE(bugprone-suspicious-stringview-data-usage): the size goes with it.
  return {0, form, TWINRUN_GPU(0), {bytes.data(), static_cast<int64_t>(bytes.size()), nullptr}};
}

struct Result {
  std::vector<std::string> values;
  size_t launches = 0;
};

Result RunKernel(const std::vector<twinrun_entry>& entries, bool backwards) {
  const Batch batch(entries);
  constexpr WordPair kUntouched = {1, 2};
  std::vector<WordPair> memory(batch.buffer_size() / sizeof(WordPair) + 1, kUntouched);
  auto* buffer = reinterpret_cast<uint8_t*>(memory.data());
  Result result;
  for (const Launch& launch : batch.Write(buffer, buffer)) {
    testonly::LaneByLane{backwards}.Run(launch, GroupCount(launch));
    ++result.launches;
  }
  EXPECT_EQ(memory.back().first, kUntouched.first) << "it wrote past its buffer";
  for (size_t i = 0; i < entries.size(); ++i) {
    result.values.emplace_back(reinterpret_cast<char*>(buffer) + batch.table_size() + 16 * i, 16);
  }
  return result;
}

// Returns the number of launches.
size_t ExpectOracle(const std::vector<std::string_view>& pieces, bool backwards) {
  std::vector<twinrun_entry> entries;
  entries.reserve(pieces.size());
  for (const std::string_view piece : pieces) entries.push_back(EntryOf(piece));
  const Result result = RunKernel(entries, backwards);
  for (size_t i = 0; i < pieces.size() && !testing::Test::HasFailure(); ++i) {
    EXPECT_EQ(result.values[i], Oracle(pieces[i]))
        << pieces[i].size() << " bytes at " << pieces[i].data() - Bytes().data();
  }
  return result.launches;
}

TEST(KernelTest, EveryLengthOfAChunkMatchesTheOracle) {
  std::vector<std::string_view> aligned;
  std::vector<std::string_view> at_the_end;
  for (size_t size = 0; size <= kChunk + 300; ++size) {
    aligned.push_back(Bytes().substr(0, size));
    // Their starts go through every alignment, and a read past their end would be fatal.
    at_the_end.push_back(Bytes().substr(Bytes().size() - size));
  }
  EXPECT_EQ(ExpectOracle(aligned, false), 2);
  EXPECT_EQ(ExpectOracle(at_the_end, true), 2);
}

TEST(KernelTest, EveryAlignmentMatchesTheOracleInEitherOrderOfLanes) {
  std::vector<size_t> sizes(1200);
  std::iota(sizes.begin(), sizes.end(), 0);
  for (const size_t edge : {kChunk, 2 * kChunk, 15 * kChunk, 16 * kChunk}) {
    sizes.insert(sizes.end(), {edge - 64, edge - 1, edge, edge + 1, edge + 241});
  }
  std::vector<std::string_view> pieces;
  for (const size_t size : sizes) {
    for (size_t offset = 0; offset < 16; ++offset) pieces.push_back(Bytes().substr(offset, size));
  }
  for (const bool backwards : {false, true}) EXPECT_EQ(ExpectOracle(pieces, backwards), 2);
}

TEST(KernelTest, ATensorOver64MiBTakesAThirdLaunch) {
  EXPECT_EQ(ExpectOracle({Bytes().substr(0, 2048 * kChunk)}, false), 2);
  EXPECT_EQ(ExpectOracle({Bytes().substr(0, 5), Bytes().substr(16, 2048 * kChunk + 1),
                          Bytes().substr(0, 3 * kChunk)},
                         true),
            3);
}

TEST(KernelTest, AnyLayoutGivesTheDigestOfTheRowMajorBytes) {
  std::mt19937 random(1);
  for (int round = 0; round < 400; ++round) {
    const int64_t element = int64_t{1} << round % 5;
    const int64_t dimensions = 1 + random() % 4;
    std::vector<int64_t> layout = {element, dimensions};
    for (int64_t d = 0; d < dimensions; ++d)
      layout.push_back(1 + random() % (dimensions < 3 ? 200 : 14));
    for (int64_t d = 0; d < dimensions; ++d)
      layout.push_back(random() % 4 == 0 ? random() % 2 : random() % 900);
    const std::string_view memory = Bytes().substr(round % 3 == 0 ? random() % 16 : 0);
    std::string row_major;
    const auto gather = [&](const auto& self, int64_t d, int64_t position) -> void {
      if (d == dimensions) return void(row_major += memory.substr(position * element, element));
      for (int64_t i = 0; i < layout[2 + d]; ++i)
        self(self, d + 1, position + i * layout[2 + dimensions + d]);
    };
    gather(gather, 0, 0);
    twinrun_entry entry = EntryOf(memory);
    entry.tensor.size = std::ssize(row_major);
    entry.tensor.layout = layout.data();
    ASSERT_EQ(RunKernel({entry}, round % 2 == 0).values[0], Oracle(row_major)) << "round " << round;
  }
}

TEST(KernelTest, AScalarComesBackAsItIsWithZerosAfterIt) {
  for (size_t size = 0; size <= 16; ++size) {
    const std::string_view scalar = Bytes().substr(3, size);
    const Result result =
        RunKernel({EntryOf(Bytes().substr(0, 99)), EntryOf(scalar, TWINRUN_VERBATIM)}, false);
    EXPECT_EQ(result.values[1], std::string(scalar) + std::string(16 - size, '\0'));
  }
}

}  // namespace
}  // namespace twinrun::cuda
