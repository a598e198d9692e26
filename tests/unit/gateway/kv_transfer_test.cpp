#include "gateway/protocols/kv_transfer.hpp"

#include "gateway/protocols/response_editor.hpp"
#include "http/buffer.hpp"
#include "support.hpp"

namespace davit::gateway {
namespace {

using api::TransferProtocol;

class SplitBody {
 public:
  explicit SplitBody(std::string_view text) {
    buffer_.append(text);
    parsed = scan_body(buffer_.view(), "", 16).value();
    fields = TransferFields::find(buffer_.view());
  }

  [[nodiscard]] std::string for_prefill(TransferProtocol protocol, std::string_view path) const {
    return edited([&](EditedBody& body) { edit_for_prefill(protocol, path, parsed, fields, body); });
  }
  [[nodiscard]] std::string with(const Handoff& handoff) const {
    return edited([&](EditedBody& body) { handoff.add_to(body); });
  }

  ParsedBody parsed;
  TransferFields fields;

 private:
  [[nodiscard]] std::string edited(const std::function<void(EditedBody&)>& edit) const {
    EditedBody body(buffer_.view(), parsed, parsed.model);
    edit(body);
    std::string text;
    for (const std::string_view piece : body.after({})) text += piece;
    EXPECT_EQ(text.size(), body.size());
    return text;
  }

  http::Buffer buffer_;
};

std::string hidden(std::string answer, std::uint64_t cached) {
  hide_transfer(answer, cached);
  return answer;
}

TEST(KvTransfer, VllmsPrefillIsAskedForOneTokenAndAllElseStaysAsWritten) {
  const SplitBody body(R"({"stream" : "yes","stream_options":{"include_usage":true},"max_\u0074okens":90,)"
                       R"("kv_transfer_params":null, "seed":1.50,"max_completion_tokens":80,"min_tokens":7})");
  const std::string edited = body.for_prefill(TransferProtocol::vllm, "/v1/chat/completions");
  EXPECT_TRUE(edited.starts_with(R"({"stream" : false,"stream_options":null,"max_\u0074okens":1,)"
                                 R"("kv_transfer_params":{"do_remote_decode":true,"do_remote_prefill":false,)"));
  EXPECT_TRUE(edited.ends_with(R"(}, "seed":1.50,"max_completion_tokens":1,"min_tokens":1})"));
}

TEST(KvTransfer, AToolCallsInputIsLeftAsTheModelWroteIt) {
  const std::string content = R"({"content":[{"text":"]\"]"},{"input":{"usage":{"cached_tokens":9}}}],)";
  EXPECT_EQ(hidden(content + R"("usage":{"cached_tokens":9}})", 2), content + R"("usage":{"cached_tokens":2}})");
}

TEST(KvTransfer, AResponsesPrefillHasItsOwnLimitAndIsNotStored) {
  const SplitBody body("\xEF\xBB\xBF{\"input\":\"a\",\"store\":true}");
  const Json edited = parse_json(body.for_prefill(TransferProtocol::vllm, "/v1/responses")).value();
  EXPECT_EQ(std::tuple(edited["max_output_tokens"], edited["store"], edited.contains("max_tokens")),
            std::tuple(Json(1), Json(false), false));
}

TEST(KvTransfer, SglangsHalvesShareARoomThatNoOtherRequestHas) {
  const SplitBody body(R"({"prompt":"a","bootstrap_room":null,"max_tokens":9,"stream":true})");
  EXPECT_EQ(body.for_prefill(TransferProtocol::sglang, "/v1/completions"),
            R"({"prompt":"a","bootstrap_room":null,"max_tokens":9,"stream":false})");
  const std::string text = body.with(sglang_handoff(body.fields, "fd00::1", 8998));
  const Json edited = parse_json(text).value();
  EXPECT_EQ(text.find("bootstrap_room"), text.rfind("bootstrap_room"));
  EXPECT_EQ(std::pair(edited["bootstrap_host"], edited["bootstrap_port"]), std::pair(Json("[fd00::1]"), Json(8998)));
  EXPECT_LT(edited["bootstrap_room"].get<std::uint64_t>(), std::uint64_t{1} << 62);
  EXPECT_NE(text, body.with(sglang_handoff(body.fields, "fd00::1", 8998)));
}

TEST(KvTransfer, WhatOneTransferCannotServeIsNotSplit) {
  for (const auto& [members, reason] : {std::pair(R"("n":1,"echo":false,"prompt_logprobs":null)", ""),
                                        {R"("prompt":[1,2])", ""},
                                        {R"("prompt":[[1],[2]])", "batch"},
                                        {R"("best_of":2)", "batch"},
                                        {R"("background":true)", "stored_response"},
                                        {R"("previous_response_id":"a")", "stored_response"},
                                        {R"("echo":true)", "prompt_logprobs"},
                                        {R"("max_tokens":"many")", "odd_limit"}}) {
    const SplitBody body(fmt::format("{{{}}}", members));
    EXPECT_EQ(why_vllm_cannot_split(body.parsed, body.fields), reason) << members;
  }
  EXPECT_TRUE(check_sglang_can_split(SplitBody(R"({"prompt":["a","b"],"n":1})").parsed));
  EXPECT_THAT(check_sglang_can_split(SplitBody(R"({"n":2})").parsed).error().message, HasSubstr("n above 1"));
}

TEST(KvTransfer, PrefillsParametersAreCopiedWholeAndItsCachedTokensKept) {
  const std::string parameters = R"({"remote_block_ids": [[1, 2]], "new":1.0e3,"remote_prefill_cached_tokens":32})";
  const PrefillAnswer answer =
      PrefillAnswer::read(R"({"choices":[{"usage":{"prompt_tokens":1}}],"usage":{"prompt_tokens":40},)"
                          R"("kv_transfer_params":)" +
                          parameters + "}")
          .value();
  EXPECT_EQ(std::pair(answer.tokens.prompt.value(), answer.tokens.cached.value()), std::pair(40UL, 32UL));
  const SplitBody body(R"({"prompt":"a"})");
  EXPECT_EQ(body.with(vllm_handoff(body.fields, answer)), R"({"prompt":"a","kv_transfer_params":)" + parameters + "}");

  EXPECT_EQ(PrefillAnswer::read(R"({"kv_transfer_params":null})").value().parameters, "");
  for (const char* broken : {"", "[]", R"({"kv_transfer_params":{})"}) EXPECT_FALSE(PrefillAnswer::read(broken));
}

TEST(KvTransfer, EachProtocolsUsageShowsWhatPrefillHadCached) {
  EXPECT_EQ(hidden(R"({"usage":{"prompt_tokens":500,"prompt_tokens_details":{"cached_tokens":499}}})", 16),
            R"({"usage":{"prompt_tokens":500,"prompt_tokens_details":{"cached_tokens":16}}})");
  EXPECT_EQ(hidden(R"({"message":{"usage": {"cache_read_input_tokens": 499,"input_tokens":1}}})", 16),
            R"({"message":{"usage": {"cache_read_input_tokens": 16,"input_tokens":484}}})");
  EXPECT_EQ(hidden(R"({"kv_transfer_params":{"remote_host":"10.0.0.1","a":{}},"id":1})", 0),
            R"({"kv_transfer_params":null,"id":1})");
  const std::string text =
      R"({"text":"\"usage\":{\"cached_tokens\":499}","metadata":{"cached_tokens":7},"usage":null})";
  EXPECT_EQ(hidden(text, 16), text);
}

TEST(KvTransfer, AStreamsUsageIsCorrectedHoweverItsBytesAreCut) {
  const auto stream = [](int cached) {
    return fmt::format("data: {{\"choices\":[{{}}]}}\n\ndata: {{\"usage\":{{\"d\":{{\"cached_tokens\":{}}}}}}}\n\n",
                       cached);
  };
  const std::string input = stream(499);
  for (size_t step = 1; step <= input.size(); ++step) {
    ResponseEditor editor({.cached_tokens = 16}, true);
    std::string output;
    for (size_t at = 0; at < input.size(); at += step) output += editor.add(std::string_view(input).substr(at, step));
    EXPECT_EQ(output.append(editor.finish()), stream(16));
  }
}

}  // namespace
}  // namespace davit::gateway
