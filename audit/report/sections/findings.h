// Words what an audit found, and what it covered.

#ifndef AUDIT_REPORT_SECTIONS_FINDINGS_H_
#define AUDIT_REPORT_SECTIONS_FINDINGS_H_

#include <string>

#include "audit/report/outline.h"
#include "google/protobuf/timestamp.pb.h"
#include "twinrun/v1/report.pb.h"

namespace twinrun {

// "input args[0]", "gradient of Net.fc.weight and 3 more".
std::string WhatDiffers(const v1::Divergence& divergence);

void AddDivergence(const v1::Report& report, Outline& page);
void AddRunToRun(const v1::Report& report, Outline& page);
void AddObstacle(const v1::Report& report, Outline& page);
// How much was checked, under which profile and on which stack.
void AddConditions(const v1::Report& report, Outline& page);

// Returns the spec's name, or its command if it has no name.
std::string JobName(const v1::JobSpec& spec);
std::string CommandOf(const v1::JobSpec& spec);
// "2026-03-01 14:05 UTC".
std::string UtcTime(const google::protobuf::Timestamp& time);
// "torch 2.13.0, CPU avx2, 2 threads (stack 9f2c41)".
std::string DescribeStack(const v1::Fingerprint& fingerprint);
Cell VerdictCell(v1::Verdict verdict);

}  // namespace twinrun

#endif  // AUDIT_REPORT_SECTIONS_FINDINGS_H_
