#include "properties.hpp"

#include "routing/fleet.hpp"

namespace davit::routing {
namespace {

using RoutingProperty = Seeded;
INSTANTIATE_TEST_SUITE_P(Seed, RoutingProperty, seeds);

TEST_P(RoutingProperty, EveryRequestIsServedOnceWithinLimitsAndLeavesNoLoadBehind) {
  const auto limit = static_cast<std::uint32_t>(draw(0, 3));
  Fleet fleet({.strategy = static_cast<Strategy>(GetParam() % 5)}, draw(2, 6), limit);
  for (Replica& replica : fleet.replicas) replica.group = 1 + (&replica - fleet.replicas.data()) % 2;
  const std::array<std::string_view, 3> teams{"a", "b", "c"};
  std::vector<Fleet::Sent*> open;
  size_t gave_up = 0;
  const auto end = [&](Fleet::Sent* sent) {
    gave_up += sent->place ? 1 : 0;
    fleet.router.leave(*sent, one_in(8) ? HealthSignal::unresponsive : HealthSignal::unknown, std::nullopt, fleet.now);
    std::erase(open, sent);
  };

  for (int step = 0; step < 600; ++step) {
    fleet.now += 1ms * draw(0, 200);
    if (open.empty() || one_in(2)) {
      Request request = prompt(std::to_string(draw(0, 5)), draw(1, 8000));
      request.group = draw(0, 2);
      request.priority = draw(-1, 1);
      request.session = draw(0, 4);
      request.team = pick(teams);
      open.push_back(&fleet.send(std::move(request)));
    } else if (Fleet::Sent* sent = pick(open); one_in(4)) {
      fleet.router.observe(pick(fleet.replicas), LoadReport{1.0 * draw(0, 9), 1.0 * draw(0, 2), draw(0, 10) / 10.0},
                           fleet.now);
    } else if (!sent->place && !sent->booking.first_byte_at && one_in(2)) {
      fleet.router.note_first_byte(*sent, HealthSignal::success, fleet.now);
    } else {
      end(sent);
    }

    ASSERT_EQ(fleet.router.queue().size(),
              std::ranges::count(open, -1, [&](auto* each) { return fleet.place_of(*each); }));
    for (const Replica& replica : fleet.replicas) {
      ASSERT_EQ(replica.in_flight, std::ranges::count(open, &replica, [](auto* each) { return each->choice.replica; }));
      ASSERT_TRUE(limit == 0 || replica.in_flight <= limit);
    }
    for (const Fleet::Sent* sent : open) {
      ASSERT_TRUE(sent->place || sent->facts.group == 0 || sent->facts.group == sent->choice.replica->group);
    }
  }

  // Once the engines are idle, whatever still waits must get its turn.
  for (int second = 0; second < 1000 && !open.empty(); ++second) {
    fleet.now += 1s;
    for (Replica& replica : fleet.replicas) fleet.router.observe(replica, LoadReport(), fleet.now);
    for (Fleet::Sent* sent : std::vector(open)) {
      if (sent->place) continue;
      fleet.router.leave(*sent, HealthSignal::success, std::nullopt, fleet.now);
      std::erase(open, sent);
    }
  }
  EXPECT_EQ(open.size(), 0);
  EXPECT_EQ(std::set(fleet.dispatched.begin(), fleet.dispatched.end()).size(), fleet.dispatched.size());
  EXPECT_EQ(fleet.dispatched.size() + gave_up, fleet.requests.size());
  for (const Replica& replica : fleet.replicas) {
    EXPECT_EQ(replica.in_flight, 0);
    EXPECT_NEAR(replica.context_tokens, 0, 1e-6);
  }
}

TEST_P(RoutingProperty, TheLineServesTheHighestPriorityAndEachTeamInOrder) {
  RequestQueue line;
  std::deque<ActiveRequest> requests;
  std::vector<ActiveRequest*> waiting;
  const auto leave = [&](ActiveRequest* active) { std::erase(waiting, active); };
  for (std::uint64_t step = 1; step < 1000; ++step) {
    if (waiting.empty() || one_in(2)) {
      const TimePoint now(1s * step);
      ActiveRequest& active = requests.emplace_back();
      active.place = {draw(-1, 1), std::to_string(draw(0, 3)), now, now + 1s * draw(0, 30), step, 1.0 * draw(1, 999)};
      line.add(active, *active.place);
      waiting.push_back(&active);
    } else if (one_in(4)) {
      ActiveRequest* active = pick(waiting);
      line.remove(*active->place);
      leave(active);
    } else {
      ActiveRequest* served = nullptr;
      line.serve(TimePoint(), [&](ActiveRequest& active) {
        if (served != nullptr) return RequestQueue::Outcome::stop;
        served = &active;
        return RequestQueue::Outcome::served;
      });
      ASSERT_NE(served, nullptr);
      const RequestQueue::Place& first = *served->place;
      for (const ActiveRequest* other : waiting) {
        ASSERT_GE(first.priority, other->place->priority);
        ASSERT_TRUE(other->place->priority < first.priority || other->place->team != first.team ||
                    first.due <= other->place->due);
      }
      leave(served);
    }
    ASSERT_EQ(line.requests(), waiting);
  }
}

}  // namespace
}  // namespace davit::routing
