// The engines of a replay: which are starting, serving or draining, and what they have cost.
#pragma once

#include <limits>
#include <optional>

#include "scaling/scaler.hpp"
#include "sim/engine.hpp"

namespace davit::sim {

// One kind of replica.
struct VariantSpec {
  std::string name;
  Profile profile;
  // For an hour of one replica, from its start until it has drained.
  double price = 1;
  int min_replicas = 1;
  int max_replicas = 1;
  // How many are ready when the trace begins.
  int initial = 1;
  Duration start_time{};
  bool is_prefill = false;
};

class Fleet {
 public:
  enum class Phase : std::uint8_t { off, pending, starting, ready, draining };
  struct Member {
    size_t variant = 0;
    Engine engine;
    // The one in progress.
    std::optional<Step> step;
    Phase phase = Phase::off;
    TimePoint ready_at;
    // Finished prefills whose KV cache it keeps for a decoder.
    size_t leases = 0;

    [[nodiscard]] bool is_busy() const { return step || leases > 0 || engine.waiting() > 0; }
    [[nodiscard]] bool is_wanted() const { return phase != Phase::off && phase != Phase::draining; }
    [[nodiscard]] bool is_placed() const { return phase >= Phase::starting; }
  };

  static constexpr int unlimited = std::numeric_limits<int>::max();

  // There are GPUs for `room` replicas. Any more are pending.
  Fleet(std::vector<VariantSpec> hardware, int room, TimePoint now);

  // Brings the phases and the cost up to date, and asks for these counts. Starting replicas go first, and then those
  // with the least work.
  void resize(const scaling::Counts& counts, TimePoint now);

  [[nodiscard]] std::vector<Member>& members() { return members_; }
  [[nodiscard]] const std::vector<VariantSpec>& hardware() const { return hardware_; }
  [[nodiscard]] std::vector<size_t> ready(bool is_prefill) const;
  // As a scaler sees them. A pod is named by its position among the members.
  [[nodiscard]] std::vector<scaling::Variant> variants() const;
  [[nodiscard]] double cost() const { return cost_; }

 private:
  void resize_variant(size_t variant, int count);
  void place_pending(TimePoint now);

  std::vector<VariantSpec> hardware_;
  std::vector<Member> members_;
  int room_;
  TimePoint billed_until_;
  double cost_ = 0;
};

}  // namespace davit::sim
