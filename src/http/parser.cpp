#include "http/parser.hpp"

#include <boost/beast/http/basic_parser.hpp>

#include <variant>

#include "base/quantity.hpp"
#include "base/text.hpp"

namespace davit::http {
namespace {

namespace beast = boost::beast;
using beast::error_code;
using beast::string_view;

// Collects what Beast finds. Beast's own message classes would copy every field.
template <bool IsRequest>
class HeadCollector final : public beast::http::basic_parser<IsRequest> {
 public:
  HeadCollector(Head& head, std::string_view& data) : head_(head), data_(data) {
    this->header_limit(std::numeric_limits<std::uint32_t>::max());  // `parse_head` has checked.
    this->body_limit(std::numeric_limits<std::uint64_t>::max());
  }

 private:
  void on_request_impl(beast::http::verb /*verb*/, string_view method, string_view target, int version,
                       error_code& /*error*/) override {
    head_.method = method;
    head_.target = target;
    head_.is_http_1_1 = version == 11;
  }
  void on_response_impl(int status, string_view /*reason*/, int version, error_code& /*error*/) override {
    head_.status = status;
    head_.is_http_1_1 = version == 11;
  }
  void on_field_impl(beast::http::field /*field*/, string_view name, string_view value,
                     error_code& /*error*/) override {
    if (!this->is_header_done()) head_.fields.push_back({name, value});  // Later ones are trailers.
  }
  size_t on_body_impl(string_view body, error_code& /*error*/) override {
    data_ = body;
    return body.size();
  }
  size_t on_chunk_body_impl(std::uint64_t /*remaining*/, string_view body, error_code& error) override {
    return on_body_impl(body, error);
  }
  void on_header_impl(error_code& /*error*/) override {}
  void on_body_init_impl(const boost::optional<std::uint64_t>& /*length*/, error_code& /*error*/) override {}
  void on_chunk_header_impl(std::uint64_t /*size*/, string_view /*extensions*/, error_code& /*error*/) override {}
  void on_finish_impl(error_code& /*error*/) override {}

  Head& head_;
  std::string_view& data_;
};

Result<> check_framing(const Head& head, std::string_view input) {
  for (const Field& field : head.fields) {
    // Beast unfolds a value that spans lines into a buffer of its own, which is gone by now.
    if (!field.value.empty() && (field.value.data() < input.begin() || field.value.data() >= input.end())) {
      return fail(Code::invalid, "the header {} continues on a second line", field.name);
    }
    if (equal_ignoring_case(field.name, "transfer-encoding") &&
        !(head.is_http_1_1 && equal_ignoring_case(field.value, "chunked"))) {
      return fail(Code::invalid, "the only Transfer-Encoding understood is chunked, in HTTP/1.1");
    }
  }
  return {};
}

}  // namespace

class Parser::Implementation {
 public:
  Kind kind = Kind::request;
  size_t max_head_bytes = 0;
  Head head;
  std::string_view data;
  std::variant<HeadCollector<true>, HeadCollector<false>> collector{std::in_place_index<0>, head, data};

  void restart(bool answers_head) {
    head.fields.clear();
    if (kind == Kind::request) {
      collector.emplace<0>(head, data);
    } else {
      collector.emplace<1>(head, data).skip(answers_head);
    }
  }

  Result<size_t> put(std::string_view input) {
    error_code error;
    const boost::asio::const_buffer buffer(input.data(), input.size());
    const size_t used = std::visit([&](auto& parser) { return parser.put(buffer, error); }, collector);
    if (error && error != beast::http::error::need_more) {
      return fail(Code::invalid, "malformed HTTP: {}", error.message());
    }
    return used;
  }
};

std::string_view Head::value(std::string_view name) const {
  for (const Field& field : fields) {
    if (equal_ignoring_case(field.name, name)) return field.value;
  }
  return {};
}

Parser::Parser(Kind kind, size_t max_head_bytes) : implementation_(std::make_unique<Implementation>()) {
  implementation_->kind = kind;
  implementation_->max_head_bytes = max_head_bytes;
}

Parser::~Parser() = default;

Result<size_t> Parser::parse_head(std::string_view input, bool answers_head) {
  if (input.empty()) return 0;
  const size_t max_head_bytes = implementation_->max_head_bytes;
  // Beast consumes a head line by line. Given it whole, its views all point into one buffer.
  if (!input.substr(0, max_head_bytes).contains("\r\n\r\n")) {
    if (input.size() < max_head_bytes) return 0;
    return fail(Code::too_large, "the headers are over the limit of {}", format_bytes(max_head_bytes));
  }
  implementation_->restart(answers_head);
  const size_t used = TRY(implementation_->put(input));
  Head& head = implementation_->head;
  const bool complete = std::visit(
      [&](const auto& parser) {
        if (!parser.is_header_done()) return false;
        head.keep_alive = parser.keep_alive();
        head.chunked = parser.chunked();
        head.content_length = parser.content_length() ? std::optional(*parser.content_length()) : std::nullopt;
        return true;
      },
      implementation_->collector);
  if (!complete) return fail(Code::invalid, "malformed HTTP: the head ends early");
  TRY(check_framing(head, input));
  return used;
}

const Head& Parser::head() const { return implementation_->head; }

Result<Parser::Piece> Parser::parse_body(std::string_view input) {
  if (input.empty() || done()) return Piece{};
  implementation_->data = {};
  const size_t used = TRY(implementation_->put(input));
  if (used == 0 && input.size() > implementation_->max_head_bytes) {
    return fail(Code::too_large, "a chunk header or trailer is too long");
  }
  return Piece{used, implementation_->data};
}

bool Parser::done() const {
  return std::visit([](const auto& parser) { return parser.is_done(); }, implementation_->collector);
}

bool Parser::ends_at_close() const {
  return std::visit([](const auto& parser) { return parser.need_eof(); }, implementation_->collector);
}

}  // namespace davit::http
