#include "audit/kinds/seeds/plan.h"

#include <algorithm>
#include <cstdint>
#include <string_view>
#include <vector>

#include "absl/status/status_macros.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "audit/compare/scalars.h"
#include "audit/job/spec_rules.h"
#include "audit/kinds/seeds/metric_text.h"
#include "audit/verdict/observations.h"
#include "platform/text.h"
#include "re2/re2.h"

namespace twinrun {
namespace {

using absl::StrCat;

constexpr int kDefaultSeeds = 5;
constexpr char kBase[] = "base";
constexpr char kSeedPlaceholder[] = "{seed}";
constexpr char kArgsPlaceholder[] = "{args}";

v1::Direction GuessDirection(const std::string& metric) {
  const auto has = [&](std::string_view words) {
    return RE2::PartialMatch(metric, StrCat("(?i)(?:^|[^a-z])(?:", words, ")(?:$|[^a-z])"));
  };
  const bool lower = has("loss|err|error|perplexity|ppl|r?mse|mae|mape|nll|wer|cer|fid|bpc|regret");
  const bool higher =
      has("acc|accuracy|f1|auc|auroc|bleu|rouge[a-z]*|precision|recall|reward|return|m?iou|map|"
          "psnr|ssim|r2|dice|ndcg|mrr");
  if (lower == higher || has("neg|negative|minus")) return v1::DIRECTION_UNSPECIFIED;
  return lower ? v1::DIRECTION_LOWER : v1::DIRECTION_HIGHER;
}

// The pattern if it is plain words, and otherwise its last word before the number.
std::string NameInPattern(std::string pattern) {
  std::string name;
  if (RE2::FullMatch(pattern, R"(([\pL\d_/@ -]*[\pL\d])[ :=]*)", &name)) return name;
  RE2::GlobalReplace(&pattern, R"(\\.|\[[^\]]*\]|\{[^}]*\}|\(\?[a-zA-Z]*[:)])", " ");
  const std::string before = pattern.substr(0, pattern.find('('));
  return RE2::PartialMatch(before, R"((\pL[\pL\d_/@-]*)[^\pL]*$)", &name) ? name : "metric";
}

absl::Status CompleteVariants(v1::JobSpec& spec) {
  std::vector<std::string> names;
  for (const v1::Variant& variant : spec.variants()) {
    if (!RE2::FullMatch(variant.name(), R"(\w[\w.+-]{0,63})")) {
      return Invalid("'", variant.name(),
                     "' cannot name a variant. Use up to 64 letters, digits and _.+- as in: "
                     "--variant fast='--lr 0.1'");
    }
    if (std::ranges::count(names, variant.name()) > 0) {
      return Invalid("two variants are named ", variant.name(), ". Rename one.");
    }
    if (absl::StrContains(absl::StrJoin(variant.args(), ""), '\0')) {
      return Invalid("the variant ", variant.name(),
                     " holds a NUL, which no program can be given.");
    }
    names.push_back(variant.name());
  }
  if (spec.against().empty()) {
    const auto bare = std::ranges::find(spec.variants(), 0, &v1::Variant::args_size);
    const bool has_base = std::ranges::count(names, kBase) > 0;
    spec.set_against(has_base || bare == spec.variants().end() ? kBase : bare->name());
  }
  if (std::ranges::count(names, spec.against()) > 0) return absl::OkStatus();
  if (spec.against() != kBase) {
    return Invalid("against is ", spec.against(),
                   ", and no variant has that name. Give one of: ", kBase,
                   names.empty() ? "" : ", ", SomeOf(names));
  }
  spec.add_variants()->set_name(kBase);
  auto& variants = *spec.mutable_variants();
  std::rotate(variants.pointer_begin(), variants.pointer_end() - 1, variants.pointer_end());
  return absl::OkStatus();
}

absl::Status CompleteMetric(v1::JobSpec& spec) {
  if (!spec.metric_pattern().empty()) {
    if (!spec.metric_file().empty()) {
      return Invalid("the metric comes from metric_pattern or from metric_file. Drop one.");
    }
    ABSL_RETURN_IF_ERROR(CheckPattern(spec.metric_pattern()));
  }
  if (spec.last() < 0) return Invalid("last is negative. Give how many values to average.");
  if (!v1::Direction_IsValid(spec.direction())) return Invalid("direction is lower or higher.");
  if (spec.direction() == v1::DIRECTION_UNSPECIFIED) {
    spec.set_direction(GuessDirection(MetricName(spec)));
  }
  if (spec.direction() == v1::DIRECTION_UNSPECIFIED && spec.variants_size() > 1) {
    return Invalid("is '", MetricName(spec),
                   "' better lower or higher? Pass --direction lower, or --direction higher.");
  }
  return absl::OkStatus();
}

// Distributed runs must not share a machine, since they would use the same port.
bool IsDistributed(const v1::JobSpec& spec) {
  return std::ranges::any_of(spec.command(), [](const std::string& word) {
    return RE2::PartialMatch(word, R"(\b(torchrun|torch\.distributed|accelerate|deepspeed)\b)");
  });
}

}  // namespace

absl::Status CompleteSeedsSpec(v1::JobSpec& spec) {
  if (spec.audit() != v1::AUDIT_KIND_SEEDS) {
    for (int n = v1::JobSpec::kSeedsFieldNumber; n <= v1::JobSpec::kKeepSeedFieldNumber; ++n) {
      const auto* field = v1::JobSpec::descriptor()->FindFieldByNumber(n);
      const google::protobuf::Reflection& fields = *v1::JobSpec::GetReflection();
      if (field->is_repeated() ? fields.FieldSize(spec, field) > 0 : fields.HasField(spec, field)) {
        return Invalid(field->name(), " belongs to a seeds audit. Set audit to seeds.");
      }
    }
    return absl::OkStatus();
  }
  if (spec.seeds() == 0) spec.set_seeds(kDefaultSeeds);
  ABSL_RETURN_IF_ERROR(CompleteVariants(spec));
  if (spec.seeds() < 2) return Invalid("seeds is ", spec.seeds(), ". A spread takes at least 2.");
  if (int64_t{spec.seeds()} * spec.variants_size() > kMaxRuns) {
    return Invalid(spec.seeds(), " seeds of ", Counted(spec.variants_size(), "variant"),
                   " are over the limit of ", kMaxRuns, " runs. Split the job.");
  }
  if (spec.command(0) == kArgsPlaceholder) return Invalid("the program cannot be {args}. Name it.");
  for (const std::string& line : spec.keep_seed()) {
    if (RE2::FullMatch(line, R"(.+:[1-9]\d*)")) continue;
    return Invalid("keep_seed is '", line, "'. Give a file and a line, such as train.py:12.");
  }
  return CompleteMetric(spec);
}

std::string MetricName(const v1::JobSpec& spec) {
  if (!spec.metric().empty()) return spec.metric();
  if (!spec.metric_pattern().empty()) return NameInPattern(spec.metric_pattern());
  return spec.metric_file().empty() ? std::string(kLoss) : spec.metric_file();
}

bool HasSeedPlaceholder(const v1::JobSpec& spec) {
  std::string all = absl::StrJoin(spec.command(), " ");
  for (const auto& [name, value] : spec.env()) absl::StrAppend(&all, " ", value);
  const auto has_it = [&](const v1::Variant& variant) {
    return absl::StrContains(StrCat(all, absl::StrJoin(variant.args(), " ")), kSeedPlaceholder);
  };
  return std::ranges::all_of(spec.variants(), has_it);
}

v1::RunPlan PlanSeed(const v1::JobSpec& spec, const v1::Variant& variant, int index) {
  v1::RunPlan plan;
  plan.set_seed(spec.seed() + index);
  plan.set_name(StrCat(variant.name(), "-seed-", plan.seed()));
  plan.set_purpose(StrCat(variant.name(), " with seed ", plan.seed()));
  plan.set_stop_after(spec.steps());
  plan.set_level(spec.level());
  plan.set_alongside(!IsDistributed(spec));
  if (!spec.as_is()) {
    for (const v1::Setting setting : AllSettings()) plan.add_settings(setting);
    // Allow nondeterministic operators, so that their effect is measured as run-to-run noise.
    plan.set_lenient(true);
  }
  const auto seeded = [&](std::string_view text) {
    return absl::StrReplaceAll(text, {{kSeedPlaceholder, StrCat(plan.seed())}});
  };
  bool has_args = false;
  const auto add_args = [&] {
    has_args = true;
    for (const std::string& word : variant.args()) plan.add_command(seeded(word));
  };
  for (const std::string& word : spec.command()) {
    if (word == kArgsPlaceholder) {
      add_args();
      continue;
    }
    // Quote the arguments inside a longer word, as after `bash -c`, since a shell will read them.
    std::string text = word;
    const std::string words = ShellWords({variant.args().begin(), variant.args().end()});
    has_args = absl::StrReplaceAll({{kArgsPlaceholder, words}}, &text) > 0 || has_args;
    plan.add_command(seeded(text));
  }
  if (!has_args) add_args();
  for (const auto& [name, value] : spec.env()) (*plan.mutable_env())[name] = seeded(value);
  plan.set_metric_file(seeded(spec.metric_file()));
  plan.mutable_seeding()->set_mix(!HasSeedPlaceholder(spec));
  *plan.mutable_seeding()->mutable_keep() = spec.keep_seed();
  return plan;
}

v1::RunPlan PlanAgain(v1::RunPlan plan) {
  plan.mutable_name()->append("-again");
  plan.mutable_purpose()->append(", again");
  return plan;
}

}  // namespace twinrun
