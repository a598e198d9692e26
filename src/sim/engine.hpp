// A model of an inference engine: continuous batching, prefill in chunks, and a prefix cache. It has no clock of its
// own. Each step says how long it would have taken.
#pragma once

#include <cstdint>
#include <deque>
#include <list>
#include <unordered_map>
#include <vector>

#include "base/clock.hpp"

namespace davit::sim {

// The defaults are those of an 8B model on one data-centre GPU.
struct Profile {
  double prefill_tokens_per_second = 20'000;
  // A step's cost when it decodes, and what each sequence in the batch and each token of its context add.
  Duration step_time = 10ms;
  Duration time_per_sequence = 100us;
  Duration time_per_context_token{};
  size_t max_batch = 256;
  std::uint64_t prefill_chunk_tokens = 2048;
  std::uint64_t cache_tokens = 400'000;
  std::uint64_t block_tokens = 64;
  // How fast a decoder fetches KV cache from a prefill engine, and how long that keeps it for a decoder to come.
  double transfer_tokens_per_second = 80'000;
  Duration lease = 30s;

  // The same engine on hardware that is `factor` times as fast.
  [[nodiscard]] Profile faster(double factor) const;
};

// What an engine does of a request.
enum class Part : std::uint8_t {
  whole,
  // It gives one token, and then holds the prompt's KV cache until the job is cancelled.
  prefill,
  // It has been sent the prompt's KV cache, and computes only the last token again.
  decode,
};

struct Job {
  std::uint64_t id = 0;
  // A hash for each whole block of the prompt, which covers those before it too.
  std::vector<std::uint64_t> blocks;
  std::uint64_t prompt_tokens = 0;
  // At least one.
  std::uint64_t output_tokens = 1;
  // Whether the last of `blocks` is computed even if the cache has it.
  bool recomputes_last_block = false;
  Part part = Part::whole;
};

struct Token {
  std::uint64_t job = 0;
  // Of the job's prompt.
  std::uint64_t cached_tokens = 0;
  bool is_first = false;
  bool is_last = false;
};

struct Step {
  Duration took{};
  // They appear when the step ends.
  std::vector<Token> tokens;
  // Blocks that left the cache. Those of a job enter it with the job's first token.
  std::vector<std::uint64_t> evicted;
};

struct Counters {
  std::uint64_t prompt_tokens = 0;
  std::uint64_t cached_tokens = 0;
  std::uint64_t generated_tokens = 0;
};

class Engine {
 public:
  explicit Engine(Profile profile) : profile_(profile) {}
  // A copy would point into the original's cache.
  Engine(Engine&&) noexcept = default;

  void submit(Job job) { waiting_.push_back(std::move(job)); }
  // As in vLLM, a job counts as waiting while its KV cache is fetched. It is submitted afterwards.
  void begin_fetch() { ++fetching_; }
  void end_fetch() { --fetching_; }
  void cancel(std::uint64_t id);
  Step step();
  // How much of the prompt it has, and so need neither compute nor fetch.
  [[nodiscard]] std::uint64_t cached_tokens(const Job& job) const;

  [[nodiscard]] size_t running() const { return running_.size(); }
  [[nodiscard]] size_t waiting() const { return waiting_.size() + fetching_; }
  // Whether a step would do nothing. Jobs may still wait for the room that finished prefills hold.
  [[nodiscard]] bool idle() const { return running_.empty() && (waiting_.empty() || !has_room_for(waiting_.front())); }
  // The share of the cache that running jobs and finished prefills hold.
  [[nodiscard]] double cache_usage() const;
  [[nodiscard]] const Profile& profile() const { return profile_; }
  [[nodiscard]] const Counters& counters() const { return counters_; }

 private:
  struct Sequence {
    Job job;
    std::uint64_t cached = 0;
    std::uint64_t to_prefill = 0;
    std::uint64_t generated = 0;
  };

  [[nodiscard]] std::uint64_t tokens_held() const;
  [[nodiscard]] bool has_room_for(const Job& job) const;
  void admit(Job job);
  void remember(const std::vector<std::uint64_t>& blocks, Step& step);

  Profile profile_;
  std::deque<Job> waiting_;
  size_t fetching_ = 0;
  std::vector<Sequence> running_;
  // The tokens of each finished prefill, by job.
  std::unordered_map<std::uint64_t, std::uint64_t> leased_;
  // Most recently used first.
  std::list<std::uint64_t> cache_order_;
  std::unordered_map<std::uint64_t, std::list<std::uint64_t>::iterator> cache_;
  Counters counters_;
};

}  // namespace davit::sim
