#include "audit/report/formats/csv.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <set>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "google/protobuf/descriptor.h"
#include "google/protobuf/message.h"
#include "google/protobuf/text_format.h"
#include "platform/text.h"
#include "re2/re2.h"

namespace twinrun {
namespace {

using google::protobuf::FieldDescriptor;
using google::protobuf::Message;

class CsvRows {
 public:
  explicit CsvRows(std::string job) : job_(std::move(job)) {}

  void AddFields(const Message& message, std::string_view section, std::string_view run,
                 const std::string& path = "") {
    const auto& access = *message.GetReflection();
    for (int i = 0; i < message.GetDescriptor()->field_count(); ++i) {
      const FieldDescriptor* field = message.GetDescriptor()->field(i);
      const std::string name = absl::StrCat(path, field->name());
      if (!field->is_repeated()) {
        if (!field->has_presence() || access.HasField(message, field))
          AddValue(message, field, -1, section, run, name);
        continue;
      }
      for (int at = 0; at < access.FieldSize(message, field); ++at) {
        if (!field->is_map()) {
          AddValue(message, field, at, section, run, absl::StrCat(name, "[", at, "]"));
          continue;
        }
        const Message& entry = access.GetRepeatedMessage(message, field, at);
        const std::string key =
            entry.GetReflection()->GetString(entry, field->message_type()->map_key());
        AddValue(entry, field->message_type()->map_value(), -1, section, run,
                 absl::StrCat(name, ".", key));
      }
    }
  }

  void AddSeries(const v1::Series& series, std::string_view section, std::string_view run) {
    for (int i = 0; i < std::min(series.steps_size(), series.values_size()); ++i)
      Add(section, run, absl::StrCat(series.steps(i)), section, CsvNumber(series.values(i)));
  }

  // `value` must already be escaped as a cell.
  void Add(std::string_view section, std::string_view run, std::string_view step,
           std::string_view field, std::string_view value) {
    absl::StrAppend(&text_, CsvText(job_), ",", section, ",", CsvText(run), ",", step, ",",
                    CsvText(field), ",", value, "\r\n");
  }

  const std::string& text() const { return text_; }

 private:
  void AddValue(const Message& message, const FieldDescriptor* field, int at,
                std::string_view section, std::string_view run, const std::string& name) {
    const auto& access = *message.GetReflection();
    std::string cell;
    if (field->cpp_type() == FieldDescriptor::CPPTYPE_MESSAGE) {
      return AddFields(at < 0 ? access.GetMessage(message, field)
                              : access.GetRepeatedMessage(message, field, at),
                       section, run, name + ".");
    }
    if (field->cpp_type() == FieldDescriptor::CPPTYPE_STRING) {
      cell = CsvText(at < 0 ? access.GetString(message, field)
                            : access.GetRepeatedString(message, field, at));
    } else if (field->cpp_type() == FieldDescriptor::CPPTYPE_DOUBLE) {
      cell = CsvNumber(at < 0 ? access.GetDouble(message, field)
                              : access.GetRepeatedDouble(message, field, at));
    } else {
      google::protobuf::TextFormat::PrintFieldValueToString(message, field, at, &cell);
    }
    if (!cell.empty()) Add(section, run, "", name, cell);
  }

  std::string job_;
  std::string text_ = "job,section,run,step,field,value\r\n";
};

}  // namespace

std::string CsvText(std::string_view text) {
  std::string cell = PrintableLines(text);
  // Where the comma is a decimal mark, a semicolon or a tab starts a new cell, in spite of quotes.
  static const RE2 formula(R"((^|[;\t\n])([\s"]*[-=+@＝＋－＠]))");
  RE2::GlobalReplace(&cell, formula, R"(\1'\2)");
  if (cell.find_first_of(",\"\n") == std::string::npos) return cell;
  return absl::StrCat("\"", absl::StrReplaceAll(cell, {{"\"", "\"\""}}), "\"");
}

std::string CsvNumber(double value) {
  if (std::isnan(value)) return "nan";
  if (!std::isfinite(value)) return CsvText(value > 0 ? "inf" : "-inf");
  std::array<char, 32> digits = {};
  return {digits.data(), std::to_chars(digits.data(), digits.data() + digits.size(), value).ptr};
}

std::string CsvReport(const v1::Report& report) {
  CsvRows rows(report.job());
  v1::Report rest = report;
  rest.clear_runs();
  rest.clear_timelines();
  rest.clear_cause();
  rest.clear_baseline_entry();
  for (v1::VariantResult& variant : *rest.mutable_seeds()->mutable_variants()) {
    variant.clear_results();
    variant.clear_loss_curve();
    variant.clear_metric_curve();
  }
  if (!report.has_seeds()) rest.clear_seeds();
  for (v1::Cause& cause : *rest.mutable_causes()) {
    cause.clear_source();
    cause.clear_trace();
  }
  rows.AddFields(rest, "report", "");
  for (v1::RunSummary run : report.runs()) {
    rows.Add("run", run.name(), "", "stack_id", CsvText(run.fingerprint().stack_id()));
    run.clear_fingerprint();
    rows.AddFields(run, "run", run.name());
  }
  for (const v1::VariantResult& variant : report.seeds().variants()) {
    for (const v1::SeedResult& result : variant.results()) {
      rows.Add("seed", result.run(), "", "variant", CsvText(variant.name()));
      rows.AddFields(result, "seed", result.run());
    }
    for (const bool logged : {false, true}) {
      for (const v1::CurvePoint& point : logged ? variant.metric_curve() : variant.loss_curve())
        rows.Add("mean", variant.name(), absl::StrCat(point.step()),
                 logged ? report.seeds().metric() : "loss", CsvNumber(point.mean()));
    }
  }
  std::set<std::string> written;
  for (const v1::Timeline& timeline : report.timelines()) {
    for (const v1::Series& losses : timeline.losses()) {
      if (written.insert(losses.name()).second) rows.AddSeries(losses, "loss", losses.name());
    }
    rows.AddSeries(timeline.gap(), "gap", absl::StrJoin(timeline.runs(), " and "));
  }
  return rows.text();
}

}  // namespace twinrun
