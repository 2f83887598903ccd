#include "audit/statistics/distributions.h"

#include <cmath>

#include "boost/math/distributions/chi_squared.hpp"
#include "boost/math/distributions/non_central_t.hpp"
#include "boost/math/distributions/students_t.hpp"

namespace twinrun {
namespace {

namespace math = boost::math;
using math::policies::ignore_error;
using Policy = math::policies::policy<
    math::policies::domain_error<ignore_error>, math::policies::pole_error<ignore_error>,
    math::policies::overflow_error<ignore_error>, math::policies::evaluation_error<ignore_error>,
    math::policies::rounding_error<ignore_error>, math::policies::promote_double<false>>;
using StudentsT = math::students_t_distribution<double, Policy>;

}  // namespace

double CriticalT(double freedom, double level) {
  return math::quantile(math::complement(StudentsT(freedom), level / 2));
}

double TwoSidedP(double freedom, double t) {
  return 2 * math::cdf(math::complement(StudentsT(freedom), std::abs(t)));
}

double PowerOfT(double freedom, double level, double shift) {
  const double critical = CriticalT(freedom, level);
  // For a very large shift, the series converges slowly and the answer is 1.
  if (shift > 10 * critical + 10) return 1;
  const math::non_central_t_distribution<double, Policy> shifted(freedom, shift);
  // Beyond 8, the other tail holds less than a double can add.
  return math::cdf(math::complement(shifted, critical)) +
         (shift < 8 ? math::cdf(shifted, -critical) : 0);
}

double ShiftForPower(double freedom, double level, double power) {
  double low = 0;
  double high = 2 * CriticalT(freedom, level) + 2;
  for (int i = 0; i < 40; ++i) {
    const double middle = (low + high) / 2;
    (PowerOfT(freedom, level, middle) < power ? low : high) = middle;
  }
  return high;
}

double ChiSquaredQuantile(double freedom, double probability) {
  return math::quantile(math::chi_squared_distribution<double, Policy>(freedom), probability);
}

}  // namespace twinrun
