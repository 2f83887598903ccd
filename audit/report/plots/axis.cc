#include "audit/report/plots/axis.h"

#include <algorithm>
#include <cmath>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"

namespace twinrun {
namespace {

// Bounds are clamped to these, so that their differences stay finite.
constexpr double kLargest = 1e300;
constexpr double kSmallest = 1e-300;
constexpr double kSpans = 5;

// Rounds up to 1, 2 or 5 times a power of ten.
double RoundUp(double rough) {
  const double power = std::pow(10, std::floor(std::log10(rough)));
  for (const double factor : {1, 2, 5}) {
    if (factor * power >= rough) return factor * power;
  }
  return 10 * power;
}

}  // namespace

std::string StepLabel(double step) {
  std::string text = absl::StrFormat("%.0f", step);
  for (auto at = std::ssize(text) - 3; at > 0; at -= 3) text.insert(at, ",");
  return text;
}

Axis Axis::Steps(double first, double last) {
  Axis axis(first, std::max(last, first + 1), false);
  const double stride = std::max(1.0, RoundUp((axis.high_ - first) / (kSpans + 1)));
  for (int i = 0; i <= kSpans + 1; ++i) {
    const double step = (std::ceil(first / stride) + i) * stride;
    if (step <= axis.high_) axis.ticks_.push_back({axis.Position(step), StepLabel(step)});
  }
  return axis;
}

Axis Axis::Linear(double low, double high) {
  low = std::clamp(low, -kLargest, kLargest);
  high = std::clamp(high, low, kLargest);
  const double size = std::max(std::abs(low), std::abs(high));
  if (high - low <= std::max(size * 1e-12, kSmallest)) {
    const double margin = size > kSmallest ? size / 10 : 1;
    low -= margin;
    high += margin;
  }
  const double stride = RoundUp((high - low) / kSpans);
  const double first = std::floor(low / stride);
  const double last = std::ceil(high / stride);
  Axis axis(first * stride, last * stride, false);
  const int digits = 2 + static_cast<int>(std::log10(std::max(std::abs(first), std::abs(last))));
  for (int i = 0; i <= last - first; ++i) {
    const double value = (first + i) * stride;
    axis.ticks_.push_back(
        {axis.Position(value), absl::StrFormat("%.*g", std::max(digits, 5), value)});
  }
  return axis;
}

Axis Axis::Logarithmic(double low, double high) {
  const int first = static_cast<int>(std::floor(std::log10(std::clamp(low, kSmallest, kLargest))));
  const int most = static_cast<int>(std::ceil(std::log10(std::clamp(high, kSmallest, kLargest))));
  const int stride = std::max(1, static_cast<int>(std::ceil((most - first) / kSpans)));
  const int spans = std::max(1, (most - first + stride - 1) / stride);
  Axis axis(first - stride, first + spans * stride, true);
  axis.ticks_.push_back({0, "0"});
  for (int i = 0; i <= spans; ++i)
    axis.ticks_.push_back({100.0 * (i + 1) / (spans + 1), absl::StrCat("1e", first + i * stride)});
  return axis;
}

double Axis::Position(double value) const {
  if (logarithmic_) value = value > 0 ? std::log10(value) : low_;
  return 100 * (std::clamp(value, low_, high_) - low_) / (high_ - low_);
}

}  // namespace twinrun
