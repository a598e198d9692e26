// One answer of the simulated engine, whole or as events, in the shapes and the order that vLLM gives it.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "base/json.hpp"
#include "sim/completion.hpp"

namespace davit::sim {

class ResponseBuilder {
 public:
  struct Names {
    std::string request_id;
    std::string model;
    std::string fingerprint;
  };

  // `completion` must outlive it.
  ResponseBuilder(const Completion& completion, Names names);

  // The events with which a stream opens, before the engine has turned to it.
  std::string begin();
  // The token's events; none unless the answer is streamed.
  std::string add_token();
  // The events that follow a stream's last token.
  std::string end(std::uint64_t cached_tokens);

  [[nodiscard]] std::uint64_t tokens() const { return tokens_; }
  [[nodiscard]] bool is_complete() const { return tokens_ == completion_.job.output_tokens; }
  [[nodiscard]] Json whole(std::uint64_t cached_tokens) const;

 private:
  // Chat and completions.
  [[nodiscard]] Json with_choices(Json choices) const;
  [[nodiscard]] Json with_choice(const char* field, Json content, bool is_last) const;
  [[nodiscard]] Json usage(std::uint64_t cached_tokens) const;

  // Responses.
  [[nodiscard]] Json response(std::string_view status) const;
  [[nodiscard]] Json message(std::string_view status, Json content) const;
  std::string response_event(std::string_view type, Json fields);
  std::string part_event(std::string_view type, Json fields);

  const Completion& completion_;
  Names names_;
  std::int64_t created_;
  std::string text_;
  std::uint64_t tokens_ = 0;
  std::uint64_t events_ = 0;
};

}  // namespace davit::sim
