#include "gateway/body.hpp"

#include <random>

#include "gateway/token_count.hpp"
#include "http/buffer.hpp"
#include "routing/prefix_index.hpp"
#include "support.hpp"

namespace davit::gateway {
namespace {

class Scanned {
 public:
  explicit Scanned(std::string_view body, std::string_view content_type = "") {
    buffer_.append(body);
    facts_ = scan_body(buffer_.view(), content_type, 16).value_or(BodyFacts{.fault = "too deep"});
  }

  const BodyFacts* operator->() const { return &facts_; }

  [[nodiscard]] std::vector<std::uint64_t> blocks() const {
    routing::Fingerprint fingerprint;
    facts_.fingerprint("m", fingerprint);
    return fingerprint.blocks();
  }

 private:
  http::Buffer buffer_;
  BodyFacts facts_;
};

size_t common_blocks(const std::string& first, const std::string& second) {
  routing::PrefixIndex index;
  index.insert(Scanned(first).blocks());
  return index.match(Scanned(second).blocks());
}

TEST(Body, FindsTheModelThatAnEngineWouldSee) {
  const Scanned body(
      R"({"x":{"model":"inner"}, "model":"first", "mod\u0065l" : "org\/m" , "stream": true, "prompt": [1, 2] })");
  EXPECT_EQ(body->model, "org/m");
  EXPECT_EQ(body->model_bytes, R"("org\/m")");
  EXPECT_EQ(body->prompt, "[1, 2]");
  EXPECT_TRUE(body->streamed);
}

TEST(Body, ANewNameIsEscapedAndNothingElseChanges) {
  const std::string text = R"({"a": 1.0,  "model" : "m" })" + std::string(64, ' ');
  const std::string_view body = trim(text);
  const RenamedBody renamed(body, scan_body(body, "", 9).value(), "a\"b");
  EXPECT_THAT(renamed.after("head"), ElementsAre("head", R"({"a": 1.0,  "model" : )", R"("a\"b")", " }"));
}

TEST(Body, FindsTheModelInAForm) {
  const Scanned form(
      "--b\r\nContent-Disposition: form-data; name=\"file\"; filename=\"model\"\r\n\r\nx\r\n"
      "--b\r\nContent-Disposition: form-data; name=\"model\"\r\n\r\nwhisper\r\n--b--\r\n",
      "multipart/form-data; boundary=\"b\"");
  EXPECT_EQ(form->model, "whisper");
}

TEST(Body, APrefixMatchEndsAtAnImageAndNeedsTheSameTools) {
  const auto chat = [](char image, char tool) {
    return fmt::format(
        R"({{"tools":["{}"],"messages":[{{"text":"{:600}"}},{{"image_url":"{}"}},{{"text":"{:600}"}}]}})", tool, "",
        image, "");
  };
  EXPECT_EQ(common_blocks(chat('a', 't'), chat('a', 't')), 4);
  EXPECT_EQ(common_blocks(chat('a', 't'), chat('b', 't')), 2);
  EXPECT_EQ(common_blocks(chat('a', 't'), chat('a', 'u')), 0);
}

TEST(Body, AnImageIsEstimatedAtAThousandTokensWhateverItsSize) {
  const std::string image(4'000'000, 'A');
  for (const char* opening : {"data:image/png;base64,", ""}) {
    EXPECT_EQ(Scanned(fmt::format(R"({{"messages":["{}{}"]}})", opening, image))->estimated_tokens, 1000);
  }
}

TEST(TokenCount, AddsTheEventsAfterAnOpeningFigureWhenAStreamIsCut) {
  TokenCount count;
  count.observe("event: message_start\ndata: {\"usage\":{\"input_tokens\":9,\"output_tokens\":1}}\n\n", true);
  for (int i = 0; i < 200; ++i) count.observe("event: content_block_delta\ndata: {}\n\n", true);
  EXPECT_EQ(count.output_tokens(), 201);
}

TEST(Body, FindsAStringsEndAfterAnyRunOfBackslashesAtAnyOffset) {
  for (size_t offset = 0; offset < 200; ++offset) {
    for (size_t backslashes = 0; backslashes < 4; ++backslashes) {
      const std::string prompt =
          to_text(std::string(offset, ' ') + std::string(backslashes, '\\') + (offset % 2 == 0 ? "\"}" : ""));
      ASSERT_EQ(Scanned(fmt::format(R"({{"prompt":{},"model":"m"}})", prompt))->prompt, prompt);
    }
  }
}

TEST(Body, AgreesWithAFullParserOnMangledBodies) {
  const std::string valid =
      R"({"model":"m","messages":[{"a":"\"[","b":[[],{}]}],"tools":{"k":[1,true]},"stream":false})";
  std::mt19937 random(valid.size());
  for (int round = 0; round < 20'000; ++round) {
    std::string body = valid;
    for (size_t edits = 1 + random() % 3; edits > 0; --edits) {
      body.replace(random() % body.size(), random() % 3, random() % 2, valid[random() % valid.size()]);
    }
    const Scanned scanned(body);
    if (const Result<Json> parsed = parse_json(body); parsed && parsed->is_object()) {
      ASSERT_EQ(scanned->fault, "") << body;
      ASSERT_EQ(scanned->model, text_at(*parsed, "model")) << body;
    }
  }
}

TEST(TokenCount, DoesNotDependOnWhereAStreamIsCut) {
  const std::string events = ": ping\r\n\r\ndata: {\"usage\":null}\r\n\r\ndata: {\"text\":\"b\"}\n\n";
  const std::string usage = "data: {\"usage\": {\"prompt_tokens\": 120, \"completion_tokens\": 345}}\n\n";
  const std::string role = "data: {\"delta\":{\"role\":\"assistant\",\"content\":\"\"}}\n\n";
  for (const auto& [stream, output] :
       {std::pair(events + "data: [DONE]\n\n", 2), std::pair(role + events + "data: [DONE]\n\n", 2),
        std::pair(events + usage + "data: [DONE]\n\n", 345)}) {
    for (size_t size = 1; size <= stream.size(); ++size) {
      TokenCount count;
      for (size_t at = 0; at < stream.size(); at += size) {
        count.observe(std::string_view(stream).substr(at, size), true);
      }
      ASSERT_EQ(count.output_tokens(), output) << size;
      ASSERT_TRUE(count.events().is_closed() && count.events().is_at_boundary()) << size;
    }
  }
}

}  // namespace
}  // namespace davit::gateway
