#include "gateway/request/body.hpp"

#include <random>

#include "gateway/request/edited_body.hpp"
#include "http/buffer.hpp"
#include "routing/prefix_index.hpp"
#include "support.hpp"

namespace davit::gateway {
namespace {

class Scanned {
 public:
  explicit Scanned(std::string_view body, std::string_view content_type = "") {
    buffer_.append(body);
    parsed_ = scan_body(buffer_.view(), content_type, 16).value_or(ParsedBody{.fault = "refused"});
  }

  const ParsedBody* operator->() const { return &parsed_; }

  [[nodiscard]] std::string edited(std::string_view model, const std::function<void(EditedBody&)>& edit = {}) const {
    EditedBody body(buffer_.view(), parsed_, model);
    if (edit) edit(body);
    std::string text;
    for (const std::string_view piece : body.after({})) text += piece;
    EXPECT_EQ(text.size(), body.size());
    return text;
  }

  [[nodiscard]] std::vector<std::uint64_t> blocks() const {
    routing::Fingerprint fingerprint;
    parsed_.fingerprint("m", "", fingerprint);
    return fingerprint.blocks();
  }

 private:
  http::Buffer buffer_;
  ParsedBody parsed_;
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
  EXPECT_EQ(Scanned(R"({"a": 1.0,  "model" : "m" })").edited("a\"b"), R"({"a": 1.0,  "model" : "a\"b" })");
}

TEST(Body, AFieldIsSetWhereAnEngineWouldReadIt) {
  const Scanned body(R"({"cache_salt":"a","cache_salt":"b","model":"m" })");
  const auto edit = [&](EditedBody& edited) {
    edited.set("stream_options", body->stream_options, "{}");
    edited.set("cache_salt", body->cache_salt, "1");
  };
  EXPECT_EQ(body.edited("n", edit), R"({"cache_salt":"a","cache_salt":1,"model":"n","stream_options":{} })");

  const std::string part = "--b\r\nContent-Disposition: form-data; name=\"model\"\r\n\r\nm\r\n";
  EXPECT_EQ(Scanned(part + "--b--\r\n", "multipart/form-data; boundary=b")
                .edited("m", [](EditedBody& edited) { edited.set("x", {}, "1"); }),
            part + "--b\r\nContent-Disposition: form-data; name=\"x\"\r\n\r\n1\r\n--b--\r\n");
}

TEST(Body, WhateverMayReachTheModelIsEstimated) {
  const std::string text = to_text(std::string(3998, ' '));
  for (const char* field : {"messages", "prompt", "input", "tools", "system", "instructions", "documents", "inputs"}) {
    EXPECT_EQ(Scanned(fmt::format(R"({{"{}":{},"input":"","model":"m"}})", field, text))->estimated_tokens, 1000)
        << field;
  }
}

TEST(Body, AStreamIsAskedForInAnyWayThatPydanticTakes) {
  for (const char* flag : {"true", "1", "1.0", R"("true")", R"("YES")", R"("on")"}) {
    EXPECT_TRUE(Scanned(fmt::format(R"({{"stream":{}}})", flag))->streamed) << flag;
  }
  for (const char* flag : {"false", "0", "null", R"("no")"}) {
    EXPECT_FALSE(Scanned(fmt::format(R"({{"stream":{}}})", flag))->streamed) << flag;
  }
}

TEST(Body, OneThatAnEngineMightReadAnotherWayIsRefused) {
  const auto part = [](std::string_view name, std::string_view value) {
    return fmt::format("--b\r\nContent-Disposition: form-data;{}\r\n\r\n{}\r\n", name, value);
  };
  const std::string type = "multipart/form-data; boundary=b";
  for (const char* name : {R"( name="model")", "NAME = model; x=y", "name*=utf-8''model"}) {
    EXPECT_EQ(Scanned(part(" name=model", "a") + part(name, "b") + "--b--", type)->fault, "refused") << name;
  }
  EXPECT_EQ(Scanned(part(" name=model", "a") + "--b--", type + "; boundary=c")->fault, "refused");
  EXPECT_EQ(Scanned("{\"model\":\"b\"}\r\n" + part(" name=model", "a") + "--b--", type)->fault, "refused");
  EXPECT_EQ(Scanned(std::string_view("{\0}\0", 4))->fault, "refused");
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

}  // namespace
}  // namespace davit::gateway
