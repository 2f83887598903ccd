#include "audit/report/formats/html.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <inja/inja.hpp>

#include "absl/log/check.h"
#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/strip.h"
#include "platform/crypto/sha256.h"
#include "platform/text.h"
#include "platform/version.h"
#include "re2/re2.h"

namespace twinrun {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_ONLY_SERIALIZE(Tick, at, label)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_ONLY_SERIALIZE(PlotLine, name, path, band)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_ONLY_SERIALIZE(Readout, from, size, at, lines)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_ONLY_SERIALIZE(Plot, title, unit, x_ticks, y_ticks, lines, marks,
                                                  readouts, values)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_ONLY_SERIALIZE(Shape, kind, at, size, text)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_ONLY_SERIALIZE(Strip, label, summary, shapes)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_ONLY_SERIALIZE(Strips, title, is_map, rows, ticks, marks)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_ONLY_SERIALIZE(Fact, label, text, verbatim)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_ONLY_SERIALIZE(Cell, text, tone, link)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_ONLY_SERIALIZE(Grid, heading, rows, marked)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_ONLY_SERIALIZE(ListingLine, text, tone, number)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_ONLY_SERIALIZE(Listing, title, lines, is_half)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_ONLY_SERIALIZE(Paragraph, text)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_ONLY_SERIALIZE(Link, text, path)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_ONLY_SERIALIZE(Links, links)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_ONLY_SERIALIZE(Field, name, label, type, value, options)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_ONLY_SERIALIZE(Form, path, method, fields, button)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_ONLY_SERIALIZE(Frame, navigation, user)

namespace {

using nlohmann::json;

constexpr std::string_view kTemplate =
#include "audit/report/formats/page.html.inc"
    ;
constexpr std::string_view kStyle =
#include "audit/report/formats/page.css.inc"
    ;
constexpr std::string_view kScript =
#include "audit/report/formats/live.js.inc"
    ;

std::string HashSource(std::string_view text) {
  std::string digest;
  CHECK(absl::HexStringToBytes(Sha256Hex(text), &digest));
  return absl::StrCat("'sha256-", absl::Base64Escape(digest), "'");
}

std::string FilePolicy() {
  return absl::StrCat("default-src 'none'; base-uri 'none'; img-src data:; style-src ",
                      HashSource(kStyle));
}

// Makes control characters visible and rounds coordinates. inja escapes the markup itself.
void Tidy(json& value) {
  if (value.is_string()) value = PrintableLines(value.get_ref<const std::string&>());
  if (value.is_number_float()) {
    const double number = value.get<double>();
    value = std::isfinite(number) ? std::round(number * 100) / 100 : 0;
  }
  if (value.is_structured()) std::ranges::for_each(value, Tidy);
}

json Parts(const Outline& outline) {
  // In the order of Outline::Part.
  static constexpr std::array kKinds = {"fact", "grid",   "listing", "paragraph",
                                        "plot", "strips", "links",   "form"};
  static_assert(kKinds.size() == std::variant_size_v<Outline::Part>);
  json parts = json::array();
  for (const Outline::Part& part : outline.parts()) {
    json& added = parts.emplace_back(std::visit([](const auto& one) { return json(one); }, part));
    added["kind"] = kKinds[part.index()];
    if (const auto* fact = std::get_if<Fact>(&part)) added["below"] = fact->label.starts_with(' ');
  }
  return parts;
}

class Renderer {
 public:
  Renderer() {
    environment_.set_html_autoescape(true);
    std::string markup(kTemplate);
    RE2::GlobalReplace(&markup, R"((%\})\n *|(\n) +)", R"(\1\2)");
    // The style and the script are part of the template, so nothing is ever written unescaped.
    page_ = environment_.parse(
        absl::StrReplaceAll(markup, {{"/* page.css */", kStyle}, {"/* live.js */", kScript}}));
  }

  std::string Render(const json& data) { return environment_.render(page_, data); }

 private:
  inja::Environment environment_;
  inja::Template page_;
};

}  // namespace

std::string Html(const Document& document, const std::optional<Frame>& frame) {
  const std::string& lead = document.word.empty() ? document.verdict : document.word;
  const size_t word = document.headline.starts_with(lead) ? lead.size() : 0;
  json data = {{"title", document.title},
               {"verdict", document.verdict},
               {"tone", absl::AsciiStrToLower(document.verdict)},
               {"word", document.headline.substr(0, word)},
               {"headline", absl::StripPrefix(document.headline.substr(word), ":")},
               {"about", document.about},
               {"links", document.links},
               {"live", document.live && frame},
               {"framed", frame.has_value()},
               {"frame", frame.value_or(Frame())},
               {"policy", FilePolicy()},
               {"version", kVersion},
               {"sections", json::array()}};
  for (const Section& section : document.sections) {
    if (section.body.parts().empty()) continue;
    data["sections"].push_back(
        {{"title", section.title}, {"folded", section.folded}, {"parts", Parts(section.body)}});
  }
  Tidy(data);
  thread_local Renderer renderer;
  return renderer.Render(data);
}

const std::string& ContentSecurityPolicy() {
  static const std::string policy =
      absl::StrCat(FilePolicy(), "; script-src ", HashSource(kScript),
                   "; connect-src 'self'; form-action 'self'; frame-ancestors 'none'");
  return policy;
}

std::string VerdictShownIn(std::string_view html) {
  static const RE2 heading(R"re(<h1><strong data-verdict="(\w*)" class="(\w*)">(\w*)</strong>)re",
                           RE2::Latin1);
  std::string verdict;
  std::string tone;
  std::string word;
  const bool agree =
      RE2::PartialMatch(html, heading, &verdict, &tone, &word) &&
      absl::EqualsIgnoreCase(tone, verdict) &&
      (word.empty() || word == verdict || (verdict == "IDENTICAL" && word == "BITWISE") ||
       (verdict == "DIVERGED" && (word == "ROUNDING" || word == "DIFFERENT")));
  return agree ? verdict : "";
}

}  // namespace twinrun
