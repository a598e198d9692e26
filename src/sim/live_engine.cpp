#include "sim/live_engine.hpp"

#include "engines/metrics.hpp"

namespace davit::sim {

LiveEngine::Generation::Generation(LiveEngine& engine) : engine_(engine) {
  const std::scoped_lock lock(engine_.mutex_);
  ++engine_.unstarted_;
}

void LiveEngine::Generation::start(Job job, std::string_view finish_reason) {
  const std::scoped_lock lock(engine_.mutex_);
  --engine_.unstarted_;
  prompt_tokens_ = job.prompt_tokens;
  if (job.part == Part::decode) fetched_tokens_ = prompt_tokens_ - engine_.engine_.cached_tokens(job);
  finish_reason_ = finish_reason;
  job.id = id_ = ++engine_.last_id_;
  engine_.generations_[id_] = this;
  engine_.engine_.submit(std::move(job));
  engine_.on_jobs_changed();
}

LiveEngine::Generation::~Generation() {
  const std::scoped_lock lock(engine_.mutex_);
  if (id_ == 0) --engine_.unstarted_;
  engine_.generations_.erase(id_);
  engine_.engine_.cancel(id_);
  engine_.on_jobs_changed();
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

std::uint64_t LiveEngine::cached_tokens(const Job& job) const {
  const std::scoped_lock lock(mutex_);
  return engine_.cached_tokens(job);
}

void LiveEngine::on_jobs_changed() {
  if (!engine_.idle()) return submitted_.notify_one();
  // No step will come to tell of a lease that ended, or of a job that waits for one to end.
  if (!is_in_step_) published_ = stats();
}

void LiveEngine::run(const std::stop_token& stop) {
  constexpr Duration catch_up_limit = 500us;
  std::unique_lock lock(mutex_);
  TimePoint due;
  while (submitted_.wait(lock, stop, [this] { return !engine_.idle(); }) && !stop.stop_requested()) {
    const Step step = engine_.step();
    const Stats after_step = stats();
    // Steps follow a schedule, so that the time taken to wake does not add up.
    due = std::max(due, Clock::now() - catch_up_limit) + step.took;
    is_in_step_ = true;
    lock.unlock();
    sleep_for(due - Clock::now(), stop);
    lock.lock();
    is_in_step_ = false;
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
    const std::uint64_t fetched = generation.fetched_tokens_;
    const std::uint64_t own = fetched > 0 ? generation.prompt_tokens_ - fetched : token.cached_tokens;
    fetched_tokens_ += fetched;
    cached_tokens_ += own;
    remote_hits_ += token.cached_tokens - own;
  }
  if (token.is_last) ++finished_[generation.finish_reason_];
  ++generation.tokens_;
  generation.cached_tokens_ = token.cached_tokens;
  generation.advanced_.notify_one();
}

LiveEngine::Stats LiveEngine::stats() const {
  return {engine_.running(), engine_.waiting(), engine_.cache_usage(), engine_.counters()};
}

void LiveEngine::write_metrics(metrics::TextEncoder& page, const metrics::Labels& labels) const {
  namespace vllm = engines::vllm;
  const std::scoped_lock lock(mutex_);
  const Counters& counters = published_.counters;
  const auto count = [&](std::string_view name, std::string_view help, std::uint64_t value) {
    page.counter(name, help).sample(labels, static_cast<double>(value));
  };
  page.gauge(vllm::running, "Requests in the batch.").sample(labels, static_cast<double>(published_.running));
  page.gauge(vllm::waiting, "Requests that wait for a place in the batch.")
      .sample(labels, static_cast<double>(published_.waiting + unstarted_));
  page.gauge(vllm::cache_usage, "The share of the cache that running requests and finished prefills hold.")
      .sample(labels, published_.cache_usage);
  const Profile& profile = engine_.profile();
  page.gauge(vllm::cache_config, "The cache's size, in its labels.")
      .sample({{"block_size", std::to_string(profile.block_tokens)},
               {"num_gpu_blocks", std::to_string(profile.cache_tokens / profile.block_tokens)}},
              1);
  count(vllm::prompt_tokens, "Tokens of the prompts that have been read.", prompt_tokens_);
  count(vllm::generated_tokens, "Tokens generated.", counters.generated_tokens);
  count(vllm::cache_queries, "Prompt tokens looked up in the cache.", counters.prompt_tokens);
  count(vllm::cache_hits, "Prompt tokens found in the cache.", counters.cached_tokens - remote_hits_);
  count(vllm::external_cache_hits, "Prompt tokens that another engine had.", fetched_tokens_);
  page.counter("vllm:prompt_tokens_by_source_total", "Prompt tokens, by where their KV cache came from.");
  for (const auto& [source, tokens] : {std::pair{"local_compute", prompt_tokens_ - cached_tokens_ - fetched_tokens_},
                                       {"local_cache_hit", cached_tokens_},
                                       {"external_kv_transfer", fetched_tokens_}}) {
    page.sample({labels[0], labels[1], {"source", source}}, static_cast<double>(tokens));
  }
  page.counter(vllm::successes, "Requests that ran to their end.");
  for (const auto& [reason, requests] : finished_) {
    page.sample({labels[0], {"finished_reason", reason}, labels[1]}, static_cast<double>(requests));
  }
  page.histogram(vllm::time_to_first_token, "From a request's arrival to its first token.")
      .sample(labels, time_to_first_token_);
}

}  // namespace davit::sim
