// Runs queries whose rows each hold a string or a serialized message.

#ifndef SERVER_STORAGE_ROWS_H_
#define SERVER_STORAGE_ROWS_H_

#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/status_macros.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "server/storage/database.h"

namespace twinrun {

// The first column of each row, as text or as a message.
template <typename T>
absl::StatusOr<std::vector<T>> All(Database& database, std::string_view sql,
                                   std::initializer_list<Database::Value> values) {
  std::vector<T> all;
  ABSL_RETURN_IF_ERROR(database.Query(sql, values, [&](const Database::Row& row) {
    if constexpr (std::is_same_v<T, std::string>) {
      all.emplace_back(row.Bytes(0));
    } else if (!all.emplace_back().ParseFromString(row.Bytes(0))) {
      return absl::DataLossError(absl::StrCat("a stored ", T::descriptor()->name(), " is damaged"));
    }
    return absl::OkStatus();
  }));
  return all;
}

// As All, but returns only the first row, or NOT_FOUND with the message `missing`.
template <typename T>
absl::StatusOr<T> One(Database& database, std::string_view sql, const Database::Value& key,
                      const std::string& missing) {
  ABSL_ASSIGN_OR_RETURN(std::vector<T> all, All<T>(database, sql, {key}));
  if (all.empty()) return absl::NotFoundError(missing);
  return std::move(all.front());
}

}  // namespace twinrun

#endif  // SERVER_STORAGE_ROWS_H_
