// Lists what a message holds, by reflection, so that no field added later can be forgotten.

#ifndef AUDIT_JOB_MESSAGE_FIELDS_H_
#define AUDIT_JOB_MESSAGE_FIELDS_H_

#include <map>
#include <string>

#include "google/protobuf/message.h"

namespace twinrun {

// Returns the set fields as text, by paths like "software.gpus[0].name". Map keys must be strings.
std::map<std::string, std::string> FieldsOf(const google::protobuf::Message& message);

}  // namespace twinrun

#endif  // AUDIT_JOB_MESSAGE_FIELDS_H_
