#include "client/cli/completions.h"

namespace twinrun {
namespace {

constexpr char kBash[] =
#include "client/cli/completions/twinrun.bash.inc"
    ;
constexpr char kZsh[] =
#include "client/cli/completions/twinrun.zsh.inc"
    ;
constexpr char kFish[] =
#include "client/cli/completions/twinrun.fish.inc"
    ;

}  // namespace

std::string_view CompletionScript(std::string_view shell) {
  return shell == "zsh" ? kZsh : shell == "fish" ? kFish : kBash;
}

}  // namespace twinrun
