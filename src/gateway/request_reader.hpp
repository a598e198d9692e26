// Reads the requests of one connection in turn, within the limits on their size and pace.
#pragma once

#include "gateway/request.hpp"
#include "gateway/shared.hpp"
#include "http/channel.hpp"

namespace davit::gateway {

class RequestReader {
 public:
  RequestReader(http::Channel& client, Shared& shared);
  RequestReader(const RequestReader&) = delete;
  RequestReader& operator=(const RequestReader&) = delete;
  ~RequestReader() { return_budget(); }

  // False when the connection ended, or stayed idle, before another request began.
  http::Task<bool> await_request(Duration timeout);
  http::Task<Verdict<>> read_head(Request& request);
  // Until `accept_proof`, the body of a caller that is not proven comes out of a small budget of its own.
  http::Task<Verdict<>> read_body(const Request& request, bool is_proven);
  Verdict<> accept_proof();

  // Valid until `release_body`, and followed by http::Buffer::padding readable bytes.
  [[nodiscard]] std::string_view body() const { return body_; }
  void release_body();
  // Whether the next byte on the connection belongs to the next request.
  [[nodiscard]] bool is_between_requests() const { return is_between_requests_; }
  // Closing with input unread resets the connection, and the caller may never see why it was refused.
  http::Task<bool> discard_input();

 private:
  [[nodiscard]] Verdict<> check_length(std::uint64_t length) const;
  Verdict<> take_budget(size_t held);
  void return_budget();
  [[nodiscard]] std::atomic<size_t>& budget() const {
    return is_proven_ ? shared_.buffered_bytes : shared_.unproven_bytes;
  }
  Verdict<> decode_chunks();
  [[nodiscard]] Verdict<> explain(http::Io outcome) const;

  http::Channel& client_;
  Shared& shared_;
  http::Parser parser_;
  http::Buffer input_;
  // A chunked body, without its framing.
  http::Buffer decoded_;
  std::string_view body_;
  size_t budget_taken_ = 0;
  bool is_proven_ = true;
  bool is_between_requests_ = true;
};

}  // namespace davit::gateway
