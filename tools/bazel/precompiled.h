// The library headers that nearly every file outside the recorder includes. Parsing them is most of
// a file's build time, so they are compiled once for GCC and once for clang-tidy.

#include <algorithm>
#include <filesystem>
#include <functional>
#include <map>
#include <set>
#include <thread>

#include "absl/container/flat_hash_map.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "google/protobuf/duration.pb.h"
#include "google/protobuf/map_field.h"
#include "google/protobuf/timestamp.pb.h"
