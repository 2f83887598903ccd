#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "client/snapshot/ignore_rules.h"
#include "client/spec/spec_file.h"
#include "client/terminal/progress.h"
#include "google/protobuf/util/message_differencer.h"
#include "tests/support/fixtures.h"

namespace twinrun {
namespace {

using testing::HasSubstr;
using testonly::Parse;

TEST(SpecFile, ReadsValuesAsPeopleTypeThem) {
  const auto expected = Parse<v1::JobSpec>(
      "audit: AUDIT_KIND_CHECK command: ['python', 'my train.py'] steps: 1000 as_is: true "
      "data: 'données' timeout { seconds: 5400 } env { key: 'A' value: 'yes' }");
  for (
      const char* text :
      {"audit: Check\ncommand: python 'my train.py'\nsteps: 1e3\nas-is: yes\ndata: "
       "données\ntimeout: 1h30m\nenv: {A: yes}\n",
       "\xef\xbb\xbf# a comment\r\naudit: check\r\ncommand: [python, my train.py]\r\nsteps: "
       "1_000\r\nas_is: on\r\n"
       "data:\r\n  - données\r\ntimeout: 90 min\r\nenv: [A=yes]\r\n",
       R"({"audit": "AUDIT_KIND_CHECK", "command": "python my\\ train.py", "steps": "1000", "asIs": true,
               "data": ["données"], "timeout": "5400s", "env": {"A": "yes"}})"}) {
    const auto spec = ParseSpec(text, "spec");
    ASSERT_TRUE(spec.ok()) << spec.status();
    EXPECT_EQ(spec->SerializeAsString(), expected.SerializeAsString()) << text;
  }
}

TEST(SpecFile, ReadsAnchorsUtf16AndEscapedPairs) {
  const auto expected =
      Parse<v1::JobSpec>("command: '🙂' steps: 2 runs: 3 env { key: 'A' value: '1' }");
  const std::u16string wide = u"\ufeffcommand: 🙂\r\nsteps: 2\r\nruns: 3\r\nenv: {A: 1}\r\n";
  for (const std::string& text : std::vector<std::string>{
           "x-a: &a {steps: 1, runs: 3}\nx-b: &b {runs: 4, <<: *b}\nx-c: &c {A: 1}\n"
           "<<: [*a, *b]\nsteps: 2\ncommand: 🙂\nenv: {<<: *c}\n",
           R"(// "A" note
{"$schema": "a, // b.json", // another
"command": ["\ud83d\ude42"], "steps": 2.0, "runs": 3, "env": {"A": 1}})",
           {reinterpret_cast<const char*>(wide.data()), 2 * wide.size()}}) {
    const auto spec = ParseSpec(text, "spec");
    ASSERT_TRUE(spec.ok()) << spec.status();
    EXPECT_EQ(spec->SerializeAsString(), expected.SerializeAsString()) << text;
  }
}

TEST(SpecFile, ReadsPastedLinesAndCommentsInUtf16) {
  const auto expected = Parse<v1::JobSpec>(
      "command: ['é', '--lr', '*', '~x'] env { key: 'A' value: '1' } env { key: 'B' value: '2' }");
  const std::u16string wide =
      u"\ufeff{\"command\": \"é --lr '*' ~x\", // a note\r\n\"env\": [\"A=1\", \"B=2\"]}";
  for (const std::string& text :
       std::vector<std::string>{"command: é \\\n  --lr '*' \\\n  ~x\nenv: A=1 B=2",
                                {reinterpret_cast<const char*>(wide.data()), 2 * wide.size()}}) {
    const auto spec = ParseSpec(text, "spec");
    ASSERT_TRUE(spec.ok()) << spec.status();
    EXPECT_TRUE(google::protobuf::util::MessageDifferencer::Equals(*spec, expected)) << text;
  }
}

TEST(SpecFile, ReadsVariantsInEachForm) {
  const auto expected = Parse<v1::JobSpec>(
      "command: 'a' direction: DIRECTION_HIGHER variants { name: 'plain' } "
      "variants { name: 'fast' args: ['--lr', '1 e'] }");
  for (const std::string variants :
       {"{plain: , fast: --lr\xc2\xa0'1 e'}", "{plain: [], fast: [--lr, 1 e]}",
        "[plain=, fast=--lr '1 e']", "[{name: plain}, {name: fast, args: [--lr, 1 e]}]"}) {
    const auto spec = ParseSpec("command: a\ndirection: maximize\nvariants: " + variants, "spec");
    ASSERT_TRUE(spec.ok()) << spec.status();
    EXPECT_EQ(spec->SerializeAsString(), expected.SerializeAsString()) << variants;
  }
}

TEST(SpecFile, ErrorsGiveTheLineAndTheCause) {
  for (const auto& [text, message] : std::map<std::string, std::string>{
           {"command: a\nstpes: 5", "spec:2: stpes: no such key. Did you mean 'steps'?"},
           {"command: a\nruns: 2\nruns: 3", "spec:3: runs: given twice"},
           {"command: a\nsteps: 1.5", "spec:2: steps: '1.5' is not a whole number"},
           {"command: a\ntimeout: soon", "spec:2: timeout: 'soon' is not a length of time"},
           {"command: a | b", "spec:1: command: the command has a '|', which needs a shell"},
           {"command: a *.json", "has a '*', which needs a shell"},
           {"command: a ~/data", "has a '~', which needs a shell"},
           {"command: a\nenv: [A=1, A=2]", "spec:2: env: A is given twice"},
           {"command: [a", "this is not valid YAML"},
           {"!,d", "a comma or a bracket is out of place"},
           {"command: a\n---\ncommand: b", "spec:3: a spec file holds one job"},
           {"command: a\nenv:\n\tA: b", "Indent with spaces"},
           {"command: a\rruns: x\r", "spec:2: runs: 'x' is not"},
           {"runs: 2", "the spec has no command"},
           {"", "a spec is a list of keys and values"}}) {
    EXPECT_THAT(ParseSpec(text, "spec").status().message(), HasSubstr(message));
  }
}

TEST(IgnoreRules, MatchAsGitDoes) {
  IgnoreRules rules;
  rules.Add("# comment\r\n*.pt\n!keep.pt\n/top\nruns/\ndocs/**/*.png\n");
  rules.Add("/x/own", "sub/");
  for (const char* path : {"a/b.pt", "top", "sub/x/own", "docs/x.png", "docs/a/b/x.png"}) {
    EXPECT_EQ(rules.Ignores(path, false), true) << path;
  }
  for (const char* path : {"a/top", "runs", "a/docs/x.png", "x/own"}) {
    EXPECT_EQ(rules.Ignores(path, false), std::nullopt) << path;
  }
  EXPECT_EQ(rules.Ignores("a/keep.pt", false), false);
  EXPECT_EQ(rules.Ignores("a/runs", true), true);
}

TEST(TimeLeft, FollowsThePaceOfTheRunAndCountsThoseStillQueued) {
  auto job = Parse<v1::Job>(
      "runs { state: STATE_RUNNING plan { stop_after: 110 } steps: 10 start_time { seconds: 0 } } "
      "runs { state: STATE_QUEUED }");
  TimeLeft time_left;
  EXPECT_EQ(time_left.Estimate(job, absl::FromUnixSeconds(5)), std::nullopt);
  job.mutable_runs(0)->set_steps(30);
  // 80 steps at 2 a second, and then a whole run of 15 + 40 seconds.
  EXPECT_EQ(time_left.Estimate(job, absl::FromUnixSeconds(15)), absl::Seconds(95));
}

}  // namespace
}  // namespace twinrun
