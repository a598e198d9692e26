#include "sim/live_engine.hpp"

#include "engines/metrics.hpp"

namespace davit::sim {

LiveEngine::Generation::Generation(LiveEngine& engine, Job job, std::string_view finish_reason)
    : engine_(engine), prompt_tokens_(job.prompt_tokens), finish_reason_(finish_reason) {
  const std::scoped_lock lock(engine_.mutex_);
  job.id = id_ = ++engine_.last_id_;
  engine_.generations_[id_] = this;
  engine_.engine_.submit(std::move(job));
  engine_.submitted_.notify_one();
}

LiveEngine::Generation::~Generation() {
  const std::scoped_lock lock(engine_.mutex_);
  engine_.generations_.erase(id_);
  engine_.engine_.cancel(id_);
}

std::uint64_t LiveEngine::Generation::await_more_than(std::uint64_t seen, Duration timeout) {
  std::unique_lock lock(engine_.mutex_);
  advanced_.wait_for(lock, timeout, [&] { return tokens_ > seen; });
  return tokens_;
}

std::uint64_t LiveEngine::Generation::cached_tokens() const {
  const std::scoped_lock lock(engine_.mutex_);
  return cached_tokens_;
}

LiveEngine::LiveEngine(Profile profile)
    : engine_(profile), thread_([this](const std::stop_token& stop) { run(stop); }) {}

void LiveEngine::run(const std::stop_token& stop) {
  constexpr Duration catch_up_limit = 500us;
  std::unique_lock lock(mutex_);
  TimePoint due;
  while (submitted_.wait(lock, stop, [this] { return !engine_.idle(); }) && !stop.stop_requested()) {
    const Step step = engine_.step();
    const Stats after_step = stats();
    // Steps follow a schedule, so that the time taken to wake does not add up.
    due = std::max(due, Clock::now() - catch_up_limit) + step.took;
    lock.unlock();
    sleep_for(due - Clock::now(), stop);
    lock.lock();
    // If every caller has left meanwhile, no further step would say so.
    published_ = engine_.idle() ? stats() : after_step;
    for (const Token& token : step.tokens) deliver(token);
  }
}

void LiveEngine::deliver(const Token& token) {
  const auto found = generations_.find(token.job);
  if (found == generations_.end()) return;
  Generation& generation = *found->second;
  if (token.is_first) {
    time_to_first_token_.observe(Clock::now() - generation.began_);
    prompt_tokens_ += generation.prompt_tokens_;
  }
  if (token.is_last) ++finished_[generation.finish_reason_];
  ++generation.tokens_;
  generation.cached_tokens_ = token.cached_tokens;
  generation.advanced_.notify_one();
}

LiveEngine::Stats LiveEngine::stats() const {
  return {engine_.running(), engine_.waiting(), engine_.cache_usage(), engine_.counters()};
}

std::string LiveEngine::metrics_page(const std::string& model) const {
  namespace vllm = engines::vllm;
  const metrics::Labels labels{{"engine", "0"}, {"model_name", model}};
  const std::scoped_lock lock(mutex_);
  const Counters& counters = published_.counters;
  metrics::TextEncoder page;
  const auto count = [&](std::string_view name, std::string_view help, std::uint64_t value) {
    page.counter(name, help).sample(labels, static_cast<double>(value));
  };
  page.gauge(vllm::running, "Requests in the batch.").sample(labels, static_cast<double>(published_.running));
  page.gauge(vllm::waiting, "Requests that wait for a place in the batch.")
      .sample(labels, static_cast<double>(published_.waiting));
  page.gauge(vllm::cache_usage, "The share of the cache that running requests hold.")
      .sample(labels, published_.cache_usage);
  const Profile& profile = engine_.profile();
  page.gauge(vllm::cache_config, "The cache's size, in its labels.")
      .sample({{"block_size", std::to_string(profile.block_tokens)},
               {"num_gpu_blocks", std::to_string(profile.cache_tokens / profile.block_tokens)}},
              1);
  count(vllm::prompt_tokens, "Tokens of the prompts that have been read.", prompt_tokens_);
  count(vllm::generated_tokens, "Tokens generated.", counters.generated_tokens);
  count(vllm::cache_queries, "Prompt tokens looked up in the cache.", counters.prompt_tokens);
  count(vllm::cache_hits, "Prompt tokens found in the cache.", counters.cached_tokens);
  page.counter(vllm::successes, "Requests that ran to their end.");
  for (const auto& [reason, requests] : finished_) {
    page.sample({labels[0], {"finished_reason", reason}, labels[1]}, static_cast<double>(requests));
  }
  page.histogram(vllm::time_to_first_token, "From a request's arrival to its first token.")
      .sample(labels, time_to_first_token_);
  return page.text();
}

}  // namespace davit::sim
