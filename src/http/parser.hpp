// Reads HTTP/1.1 messages out of a caller's buffer without copying them.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string_view>
#include <vector>

#include "base/result.hpp"

namespace davit::http {

inline constexpr size_t default_max_head_bytes = size_t{64} << 10;

struct Field {
  std::string_view name;
  std::string_view value;
};

// Every view points into the input that was parsed.
struct Head {
  std::string_view method;
  std::string_view target;
  int status = 0;
  bool is_http_1_1 = true;
  bool keep_alive = false;
  bool chunked = false;
  std::optional<std::uint64_t> content_length;
  std::vector<Field> fields;

  // The first value of the field `name`, in any case; empty if it is absent.
  [[nodiscard]] std::string_view value(std::string_view name) const;
};

class Parser {
 public:
  enum class Kind : std::uint8_t { request, response };

  explicit Parser(Kind kind, size_t max_head_bytes = default_max_head_bytes);
  ~Parser();

  // Starts a new message. Returns the bytes used, or 0 while the head is incomplete. Framing that two servers
  // could read differently is refused. A response to HEAD has no body, whatever its head says.
  Result<size_t> parse_head(std::string_view input, bool answers_head = false);
  [[nodiscard]] const Head& head() const;

  struct Piece {
    // Bytes of input used; 0 when more are needed.
    size_t used = 0;
    // The body bytes among them, without chunk framing.
    std::string_view data;
  };
  Result<Piece> parse_body(std::string_view input);

  [[nodiscard]] bool done() const;
  // Whether the body has no length of its own, so that the connection's end completes it.
  [[nodiscard]] bool ends_at_close() const;

  class Implementation;

 private:
  std::unique_ptr<Implementation> implementation_;
};

}  // namespace davit::http
