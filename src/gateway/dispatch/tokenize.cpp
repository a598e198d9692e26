#include "gateway/dispatch/tokenize.hpp"

#include "base/log.hpp"
#include "gateway/request/edited_body.hpp"
#include "gateway/request/json_scanner.hpp"
#include "gateway/upstream/upstream_call.hpp"

namespace davit::gateway {
namespace {

using TokenIds = std::vector<std::uint32_t>;

// A better choice of replica is not worth a longer wait.
constexpr Duration tokenize_timeout = 1s;
constexpr Duration tokenizer_backoff = 30s;

// Empty unless `list` is a JSON list of token ids.
TokenIds parse_tokens(std::string_view list) {
  TokenIds tokens;
  if (!list.starts_with('[')) return tokens;
  for (std::string_view rest = list.substr(1, list.size() - 2); !rest.empty();) {
    const auto [item, after] = cut(rest, ',');
    const auto token = parse_number<std::uint32_t>(trim(item));
    if (!token) return {};
    tokens.push_back(*token);
    rest = after;
  }
  return tokens;
}

Result<TokenIds> tokens_in(Result<UpstreamResponse> answer) {
  if (!answer) return fail(answer.error());
  const bool is_about_request = answer->status == 400 || answer->status == 422;
  if (answer->status != 200) {
    return fail(is_about_request ? Code::invalid : Code::unavailable, "the answer was {}", answer->status);
  }
  const size_t size = answer->body.size();
  answer->body.append(http::Buffer::padding, ' ');
  JsonScanner scanner(std::string_view(answer->body).substr(0, size), max_nesting);
  for (JsonScanner::Member member; scanner.next(member);) {
    if (member.key != R"("tokens")") continue;
    if (TokenIds tokens = parse_tokens(member.value); !tokens.empty()) return tokens;
  }
  return fail(Code::unavailable, "the answer holds no list of tokens");
}

// vLLM and SGLang take a request's own body here, and apply the chat template as they would to answer it.
http::Task<Result<TokenIds>> ask(const Pool::Tokenizer& tokenizer, const RoutingInput& input,
                                 ConnectionPool& connections) {
  const UpstreamRequest request{.method = "POST",
                                .path = "/tokenize",
                                .fields = json_content_field,
                                .body = EditedBody(input.body, input.parsed, tokenizer.model)};
  UpstreamCall call(connections, tokenizer.replica);
  co_return tokens_in(co_await call.fetch(request, tokenize_timeout));
}

void note_failure(Replica& replica, const Error& error) {
  const bool is_first = replica.bad_tokens++ == 0;
  const bool backs_off = error.code != Code::invalid;
  const TimePoint now = Clock::now();
  if (backs_off ? replica.tokenizer_retry_at.exchange(now + tokenizer_backoff) > now : !is_first) return;
  log::warning("{}: /tokenize failed, so kvaware routes {} as prefixaware does: {}", replica.name,
               backs_off ? "for a while" : "such requests", error.message);
}

}  // namespace

http::Task<routing::TokenBlocks> tokenize(const RoutingInput& input, const routing::Request& request, Pool& pool,
                                          ConnectionPool& connections) {
  const ParsedBody& parsed = input.parsed;
  if (parsed.has_media || parsed.prompt.empty() || !input.path.ends_with("/completions")) {
    co_return routing::TokenBlocks();
  }
  const std::optional<Pool::Tokenizer> tokenizer = pool.tokenizer_for(request);
  if (!tokenizer) co_return routing::TokenBlocks();

  Result<TokenIds> tokens = parse_tokens(parsed.prompt);
  if (tokens->empty()) tokens = co_await ask(*tokenizer, input, connections);
  if (!tokens) note_failure(*tokenizer->replica, tokens.error());
  routing::TokenBlocks blocks(tokens ? std::span(*tokens) : std::span<std::uint32_t>(), tokenizer->block_size,
                              input.salt);
  routing::KvBlockIndex::chain_in_place(blocks.hashes);
  co_return blocks;
}

}  // namespace davit::gateway
