#include "cli/support/engine_options.hpp"

namespace davit::cli {

void add_engine_options(Command& command, sim::Profile& profile) {
  constexpr std::int64_t many = 1'000'000'000;
  command.option("--step-time", profile.step_time, "The time for each token");
  command.option("--time-per-sequence", profile.time_per_sequence, "What each request in the batch adds to that");
  command.option("--time-per-context-token", profile.time_per_context_token,
                 "What each token of the batch's context adds");
  command.number("--prefill-rate", profile.prefill_tokens_per_second, 1, many, "Uncached prompt tokens a second");
  command.number("--prefill-chunk", profile.prefill_chunk_tokens, 16, many, "The most of them in one step");
  command.number("--max-batch", profile.max_batch, 1, many, "Requests that run at once");
  command.number("--cache-tokens", profile.cache_tokens, 1, many, "The size of the prefix cache");
}

}  // namespace davit::cli
