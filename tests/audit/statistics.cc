// Gives the statistics of a seeds audit to the tests that check them against SciPy. Each line of
// input is "VARIANTS SEEDS" and then each variant's values. Each line of output is a SeedStudy of
// the others against the first, with lower values better.

#include "audit/statistics/statistics.h"

#include <iostream>
#include <string>
#include <vector>

#include "absl/log/check.h"
#include "google/protobuf/json/json.h"

int main() {
  namespace v1 = twinrun::v1;
  google::protobuf::json::PrintOptions options;
  options.preserve_proto_field_names = true;
  options.always_print_fields_with_no_presence = true;
  for (size_t variants = 0, seeds = 0; std::cin >> variants >> seeds;) {
    v1::SeedStudy study;
    std::vector<std::vector<double>> values(variants, std::vector<double>(seeds));
    std::vector<twinrun::Paired> pairs;
    for (std::vector<double>& variant : values) {
      for (double& value : variant) std::cin >> value;
      *study.add_variants()->mutable_spread() = twinrun::Describe(variant);
      if (&variant != values.data()) pairs.push_back({variant, values[0]});
    }
    for (const v1::Effect& effect : twinrun::MeasureEffects(pairs, v1::DIRECTION_LOWER)) {
      v1::VariantComparison& comparison = *study.add_comparisons();
      *comparison.mutable_effect() = effect;
      comparison.set_outcome(twinrun::Judge(effect, v1::DIRECTION_LOWER));
    }
    std::string json;
    CHECK_OK(google::protobuf::json::MessageToJsonString(study, &json, options));
    std::cout << json << '\n';
  }
}
