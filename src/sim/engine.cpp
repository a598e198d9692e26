#include "sim/engine.hpp"

#include <algorithm>
#include <ranges>

namespace davit::sim {

Profile Profile::faster(double factor) const {
  Profile other = *this;
  other.prefill_tokens_per_second *= factor;
  for (Duration* time : {&other.step_time, &other.time_per_sequence, &other.time_per_context_token}) {
    *time = std::chrono::round<Duration>(*time / factor);
  }
  return other;
}

void Engine::cancel(std::uint64_t id) {
  leased_.erase(id);
  std::erase_if(waiting_, [&](const Job& job) { return job.id == id; });
  std::erase_if(running_, [&](const Sequence& sequence) { return sequence.job.id == id; });
}

Step Engine::step() {
  Step step;
  std::uint64_t budget = profile_.prefill_chunk_tokens;
  std::uint64_t context = 0;
  for (size_t i = 0;; ++i) {
    if (i == running_.size()) {
      if (budget == 0 || waiting_.empty() || !has_room_for(waiting_.front())) break;
      admit(std::move(waiting_.front()));
      waiting_.pop_front();
    }
    Sequence& sequence = running_[i];
    const std::uint64_t prefilled = std::min(budget, sequence.to_prefill);
    budget -= prefilled;
    sequence.to_prefill -= prefilled;
    if (sequence.to_prefill > 0) continue;
    if (sequence.generated++ == 0) remember(sequence.job.blocks, step);
    if (sequence.job.part == Part::prefill) leased_[sequence.job.id] = sequence.job.prompt_tokens;
    context += sequence.job.prompt_tokens + sequence.generated;
    step.tokens.push_back(
        {sequence.job.id, sequence.cached, sequence.generated == 1, sequence.generated >= sequence.job.output_tokens});
  }
  counters_.generated_tokens += step.tokens.size();
  std::erase_if(running_, [](const Sequence& done) { return done.generated >= done.job.output_tokens; });

  const auto prefilled = static_cast<double>(profile_.prefill_chunk_tokens - budget);
  step.took = profile_.step_time + profile_.time_per_sequence * std::ssize(step.tokens) +
              profile_.time_per_context_token * static_cast<std::int64_t>(context) +
              from_seconds(prefilled / profile_.prefill_tokens_per_second);
  return step;
}

double Engine::cache_usage() const {
  return std::min(1.0, static_cast<double>(tokens_held()) / static_cast<double>(profile_.cache_tokens));
}

std::uint64_t Engine::tokens_held() const {
  std::uint64_t held = 0;
  for (const Sequence& sequence : running_) held += sequence.job.prompt_tokens + sequence.generated;
  for (const auto& [job, tokens] : leased_) held += tokens;
  return held;
}

bool Engine::has_room_for(const Job& job) const {
  return (running_.empty() && leased_.empty()) ||
         (running_.size() < profile_.max_batch && tokens_held() + job.prompt_tokens <= profile_.cache_tokens);
}

std::uint64_t Engine::cached_tokens(const Job& job) const {
  const auto end = job.blocks.end() - (job.recomputes_last_block ? 1 : 0);
  const auto miss = std::find_if(job.blocks.begin(), end, [&](std::uint64_t block) { return !cache_.contains(block); });
  return std::min(job.prompt_tokens, (miss - job.blocks.begin()) * profile_.block_tokens);
}

void Engine::admit(Job job) {
  if (job.part == Part::prefill) job.output_tokens = 1;
  const std::uint64_t cached = job.part == Part::decode ? job.prompt_tokens - 1 : cached_tokens(job);
  const std::uint64_t to_prefill = job.prompt_tokens - cached;
  counters_.prompt_tokens += job.prompt_tokens;
  counters_.cached_tokens += cached;
  running_.push_back({.job = std::move(job), .cached = cached, .to_prefill = to_prefill});
}

void Engine::remember(const std::vector<std::uint64_t>& blocks, Step& step) {
  // A prompt's end is evicted before its beginning, without which it is useless.
  for (const std::uint64_t block : std::views::reverse(blocks)) {
    if (const auto held = cache_.find(block); held != cache_.end()) cache_order_.erase(held->second);
    cache_[block] = cache_order_.insert(cache_order_.begin(), block);
  }
  while (cache_.size() * profile_.block_tokens > profile_.cache_tokens) {
    step.evicted.push_back(cache_order_.back());
    cache_.erase(cache_order_.back());
    cache_order_.pop_back();
  }
}

}  // namespace davit::sim
