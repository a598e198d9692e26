#include "gateway/protocols/token_counter.hpp"

#include "gateway/protocols/response_editor.hpp"
#include "support.hpp"

namespace davit::gateway {
namespace {

// "PROMPT CACHED OUTPUT", with ? for what is not known and ~ if any is estimated. It must not depend on the cuts.
std::string counted_in(std::string_view answer, const ParsedBody& body = {.estimated_tokens = 7}) {
  std::set<std::string> results;
  for (size_t size = 1; size <= answer.size(); ++size) {
    TokenCounter count;
    for (size_t at = 0; at < answer.size(); at += size) {
      count.observe(answer.substr(at, size), !answer.starts_with('{'));
    }
    const Tokens tokens = count.total(body).tokens;
    const auto shown = [](std::optional<std::uint64_t> number) { return number ? std::to_string(*number) : "?"; };
    results.insert(fmt::format("{} {} {}{}", shown(tokens.prompt), shown(tokens.cached), shown(tokens.output),
                               tokens.is_estimated ? "~" : ""));
  }
  return join({results.begin(), results.end()}, " or ");
}

std::string edited(std::string_view answer, const ResponseEdits& edits) {
  std::set<std::string> results;
  for (size_t size = 1; size <= answer.size(); ++size) {
    ResponseEditor editor(edits, !answer.starts_with('{'));
    std::string output;
    for (size_t at = 0; at < answer.size(); at += size) output += editor.add(answer.substr(at, size));
    results.insert(output.append(editor.finish()));
  }
  return join({results.begin(), results.end()}, " or ");
}

std::string event(std::string_view data) { return fmt::format("data: {}\n\n", data); }

const std::string token = event(R"({"choices":[{"delta":{"content":"\"usage\":{}"}}]})");
const std::string done = event("[DONE]");

TEST(TokenCounter, ReadsEachApisOwnReport) {
  EXPECT_EQ(counted_in(R"({"usage": {"prompt_tokens": 9, "completion_tokens": 3, "prompt_tokens_details": null}})"),
            "9 ? 3");
  EXPECT_EQ(counted_in(R"({"usage":{"input_tokens":9,"input_tokens_details":{"cached_tokens":0},"output_tokens":3}})"),
            "9 0 3");
  EXPECT_EQ(
      counted_in(
          R"({"usage":{"input_tokens":2,"cache_read_input_tokens":6,"cache_creation_input_tokens":1,"output_tokens":3}})"),
      "9 6 3");
  EXPECT_EQ(counted_in(R"({"data":[[0.5]],"usage":{"prompt_tokens":9,"total_tokens":9}})"), "9 ? 0");
  EXPECT_EQ(counted_in(R"({"results":[],"usage":{"total_tokens":9}})"), "9 ? 0");
  EXPECT_EQ(counted_in(R"({"text":"a","usage":{"type":"duration","seconds":9}})"), "7 ? ?~");
  EXPECT_EQ(counted_in(token + event(R"({"timings":{"cache_n":6,"prompt_n":3,"predicted_n":5}})") + done), "9 6 5");
  EXPECT_EQ(
      counted_in("event: message_start\n" + event(R"({"message":{"usage":{"input_tokens":9,"output_tokens":0}}})") +
                 event(R"({"usage":{"output_tokens":5}})") + "event: message_stop\n" + event("{}")),
      "9 ? 5");
}

TEST(TokenCounter, IgnoresWhatAnAnswerRepeatsOfItsRequest) {
  const std::string answer =
      R"({"usage":{"input_tokens":9,"output_tokens":3},"tools":[{"usage":{"input_tokens":0}}],"metadata":{"usage":{"input_tokens":0}}})";
  EXPECT_EQ(counted_in(answer), "9 ? 3");
  EXPECT_EQ(counted_in("event: response.completed\n" + event(R"({"response":)" + answer + "}")), "9 ? 3");
}

TEST(TokenCounter, FindsAStringsEndAfterAnyRunOfBackslashes) {
  for (const char* text : {"\\", "\\\\", "\"", "\\\"}", "\"\"\\"}) {
    EXPECT_EQ(counted_in(fmt::format(R"({{"a":{},"usage":{{"prompt_tokens":9}}}})", to_text(text))), "9 ? 0") << text;
  }
}

TEST(TrailingUsage, IsOnlyAnEventsOwnLastMember) {
  EXPECT_EQ(trailing_usage(event(R"({"a":[{}],"usage":{"b":1}})")), R"(,"usage":{"b":1})");
  for (const char* data :
       {R"({"a":{"b":1,"usage":{"c":1}}})", R"({"a":1,"usage":{"b":{}}})", R"({"a":1,"usage":{},"b":1})",
        R"({"a":{"b":",\"usage\":{"}})", R"({"a":{"b":1,"usage":{},"c":1}})", "}}", ""}) {
    EXPECT_EQ(trailing_usage(event(data)), "") << data;
  }
}

TEST(TokenCounter, EstimatesOnlyWhatNoReportCovers) {
  const std::string role = event(R"({"choices":[{"delta":{"role":"assistant","content":""}}]})");
  const std::string running = event(R"({"choices":[{}],"usage":{"prompt_tokens":9,"completion_tokens":40}})");
  EXPECT_EQ(counted_in(": ping\r\n\r\n" + role + token + token + done), "7 ? 2~");
  EXPECT_EQ(counted_in(role + running), "9 ? 40");
  EXPECT_EQ(counted_in(role + running, {.is_batch = true, .estimated_tokens = 900}), "900 ? 1~");

  TokenCounter count;
  count.observe("event: message_start\ndata: {\"message\":{\"usage\":{\"input_tokens\":9,\"output_tokens\":1}}}\n\n",
                true);
  for (int i = 0; i < 200; ++i) count.observe("event: content_block_delta\ndata: {}\n\n", true);
  EXPECT_EQ(count.total({}).tokens.output, 201);
}

TEST(ResponseEditor, HidesOnlyTheUsageThatTheCallerDidNotAskFor) {
  const std::string running =
      event(R"({"choices":[{"a":1}], "usage": {"b":2}})") + event(R"({"usage":{}, "choices":[{"a":1}]})");
  const std::string plain = event(R"({"choices":[{"a":1}]})") + event(R"({"choices":[{"a":1}]})");
  const std::string last = event(R"({"choices": [], "usage": {"b":3}})");
  EXPECT_EQ(edited(token + running + last + done, {true, true}), token + plain + done);
  EXPECT_EQ(edited(token + running + last + done, {false, true}), token + plain + last + done);
}

TEST(ResponseEditor, TellsATokenFromTheLastUsageInVllmsOrderOfFields) {
  const std::string running = event(R"({"id":"a","choices":[{"b":{}}],"usage":{"c":2}})");
  const std::string last = event(R"({"id":"a","choices":[],"usage":{"c":3}})");
  EXPECT_EQ(edited(running + last + done, {true, true}), event(R"({"id":"a","choices":[{"b":{}}]})") + done);
}

TEST(ResponseEditor, ExtendsOnlyAResponsesOwnIds) {
  const ResponseEdits edits{.id_suffix = [](std::string_view id) { return fmt::format("_{}", id.size()); }};
  const auto response = [](std::string_view own, std::string_view previous) {
    return fmt::format(R"({{"id":"{}","metadata":{{"id":"x"}},"output":[{{"id":"y"}}],"previous_response_id":"{}"}})",
                       own, previous);
  };
  EXPECT_EQ(edited(response("a", "bc"), edits), response("a_1", "bc_2"));
  EXPECT_EQ(edited(event(R"({"response":)" + response("a", "bc") + "}"), edits),
            event(R"({"response":)" + response("a_1", "bc_2") + "}"));
}

}  // namespace
}  // namespace davit::gateway
