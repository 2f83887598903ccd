#include "platform/kinds_of_file.h"

#include <algorithm>

#include "re2/re2.h"

namespace twinrun {

bool IsEnvironment(const fs::path& folder) {
  std::error_code ignored;
  return fs::exists(folder / "pyvenv.cfg", ignored) || fs::exists(folder / "conda-meta", ignored);
}

bool IsToolsFolder(std::string_view name) {
  static constexpr std::string_view kNames[] = {
      ".git", ".hg",         ".svn",          ".ipynb_checkpoints", ".mypy_cache", ".nox",
      ".tox", ".ruff_cache", ".pytest_cache", "__pycache__",        "node_modules"};
  return std::ranges::count(kNames, name) > 0;
}

bool IsCredentials(std::string_view path) {
  static const RE2 pattern(
      R"((?i)(?:^|/)(?:)"
      R"(\.(?:aws|azure|docker|gnupg|kaggle|kube|ssh|secrets?)(?:/.*)?)"
      R"(|\.env(?:\.[^/]*)?|[^/]*\.env|\.envrc|[._]netrc)"
      R"(|\.(?:boto|comet\.config|databrickscfg|git-credentials|htpasswd|npmrc|pgpass|pypirc|s3cfg))"
      R"(|kaggle\.json|clearml\.conf|rclone\.conf|kubeconfig|stored_tokens)"
      R"(|id_(?:rsa|dsa|ecdsa|ed25519)|[^/]*\.(?:pem|key|p12|pfx|jks|keytab|token|secrets?))"
      R"(|(?:[^/]*[._-])?(?:secrets?|credentials?|service[_-]?account)(?:[._-][^/]*)?)"
      R"(\.(?:ya?ml|json|toml|ini|cfg|conf|txt|properties))"
      R"(|(?:[^/]*[._-])?(?:secrets?|credentials?|passwords?|token|api[_-]?keys?))"
      R"((?:\.(?:json|txt))?)"
      R"()$)",
      RE2::Latin1);
  return RE2::PartialMatch(path, pattern);
}

}  // namespace twinrun
