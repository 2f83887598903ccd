// Takes the secrets out of a job's spec before it is stored.

#ifndef AUDIT_JOB_SECRETS_H_
#define AUDIT_JOB_SECRETS_H_

#include <map>
#include <string>

#include "platform/secrets.h"
#include "twinrun/v1/job.pb.h"

namespace twinrun {

// Each secret, by the mark that stands in its place, such as "(hidden)" or "(hidden 2)".
using SecretValues = std::map<std::string, std::string>;

// Puts marks in the place of the secrets in the spec's commands, variables and name.
SecretValues TakeSecrets(v1::JobSpec& spec);

// Recovers the secrets from `typed`, wherever it matches the `stored` spec but for the marks.
SecretValues MatchSecrets(const v1::JobSpec& stored, const v1::JobSpec& typed);

// Jobs under rules 1 were stored with their secrets, which must be hidden when they are read.
inline bool IsStoredWithSecrets(const v1::Job& job) { return job.rules() < 2; }

Secrets SecretsOf(v1::JobSpec spec);

}  // namespace twinrun

#endif  // AUDIT_JOB_SECRETS_H_
