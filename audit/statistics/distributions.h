// What the audits need of Boost.Math, which is slow to compile. Tests are two-sided, and `freedom`
// is the number of degrees of freedom. Nothing throws: a NaN gives NaN.

#ifndef AUDIT_STATISTICS_DISTRIBUTIONS_H_
#define AUDIT_STATISTICS_DISTRIBUTIONS_H_

namespace twinrun {

// The value of Student's t that is just significant at `level`.
double CriticalT(double freedom, double level);

double TwoSidedP(double freedom, double t);

// The chance that a t-test finds an effect of `shift` standard errors, and its inverse function.
double PowerOfT(double freedom, double level, double shift);
double ShiftForPower(double freedom, double level, double power);

double ChiSquaredQuantile(double freedom, double probability);

}  // namespace twinrun

#endif  // AUDIT_STATISTICS_DISTRIBUTIONS_H_
