#include "routing/fleet.hpp"

namespace davit::routing {
namespace {

// One replica that takes one request at a time, and has one already.
struct Line : Fleet {
  Line() : Fleet({}, 1, 1) { send({}); }

  // Ends the request in progress, and gives the next.
  const Request& next() {
    finish(*dispatched.back());
    return dispatched.back()->facts;
  }

  std::string next_models(int count) {
    std::string names;
    while (count-- > 0) names += next().model;
    return names;
  }
};

TEST(Router, ServesByPriorityThenTeamsInTurnThenLeastWork) {
  Line line;
  line.send({.model = "z", .priority = -1});
  line.send({.tokens = 200, .model = "c", .team = "one"});
  line.send({.tokens = 100, .model = "a", .team = "one"});
  line.send({.tokens = 150, .model = "b", .team = "one"});
  line.send({.tokens = 180, .model = "X", .team = "two"});
  line.send({.tokens = 9000, .model = "!", .priority = 1, .team = "one"});
  EXPECT_EQ(line.next_models(6), "!aXbcz");
}

TEST(Router, TeamsShareTokensAndNotRequests) {
  Line line;
  for (int i = 0; i < 100; ++i) {
    line.send({.tokens = 3840, .model = "L", .team = "long"});
    line.send({.tokens = 768, .model = "s", .team = "short"});
  }
  EXPECT_EQ(std::ranges::count(line.next_models(50), 'L'), 10);
}

TEST(Router, ATeamCannotStayFirstByWaitingOneRequestAtATime) {
  Line line;
  for (int i = 0; i < 20; ++i) line.send({.tokens = 100, .model = "b", .team = "batch"});
  line.send({.tokens = 2000, .model = "e", .team = "eager"});
  int turns = 0;
  for (int i = 0; i < 20; ++i) {
    if (line.next().model != "e") continue;
    ++turns;
    line.send({.tokens = 2000, .model = "e", .team = "eager"});
  }
  EXPECT_EQ(turns, 3);
}

TEST(Router, AStreamOfNewTeamsDoesNotKeepAnOldOneBack) {
  Line line;
  for (int i = 0; i < 20; ++i) line.send({.model = "o", .team = "old"});
  std::deque<std::string> teams;
  int turns = 0;
  for (int i = 0; i < 20; ++i) {
    line.send({.team = teams.emplace_back(std::to_string(i))});
    turns += line.next().model == "o" ? 1 : 0;
  }
  EXPECT_GE(turns, 2);
}

TEST(Router, ALongLineForOneModelKeepsNoOtherFromAFreeReplica) {
  Fleet fleet({.strategy = Strategy::prefix_aware}, 2);
  fleet.replicas[0].models = {"a"};
  fleet.replicas[1].models = {"b"};
  for (int i = 0; i < 2; ++i) {
    fleet.router.observe(fleet.replicas[0], LoadReport{.running = 1, .waiting = 1}, fleet.now);
  }
  for (int i = 0; i < 200; ++i) fleet.send({.model = "a"});
  EXPECT_EQ(fleet.place_of(fleet.send({.model = "b"})), 1);
}

TEST(Router, NeitherALongPromptNorALowPriorityStarves) {
  for (const auto& [starved, limit] : {std::pair{Request{.tokens = 10'000}, 11s}, {Request{.priority = -1}, 31s}}) {
    Line line;
    const Fleet::Sent& waiting = line.send(starved);
    const TimePoint deadline = line.now + limit;
    for (; line.place_of(waiting) < 0 && line.now < deadline; line.now += 100ms) {
      line.send({});
      line.next();
    }
    EXPECT_EQ(line.place_of(waiting), 0);
    EXPECT_GT(line.now, deadline - 2s);
  }
}

TEST(Router, APromptWaitsUntilThePrefillBeforeItIsNearlyDone) {
  Fleet fleet({.strategy = Strategy::prefix_aware}, 1);
  fleet.router.observe(fleet.replicas[0], LoadReport(), fleet.now);
  fleet.send(prompt("first", 10'000));
  const Fleet::Sent& longer = fleet.send(prompt("longer", 9000));
  const Fleet::Sent& shorter = fleet.send(prompt("shorter", 5000));
  fleet.router.advance(fleet.now += 500ms);
  EXPECT_EQ(fleet.place_of(shorter), -1);
  fleet.router.advance(fleet.now += 490ms);
  EXPECT_EQ(fleet.place_of(shorter), 0);
  EXPECT_EQ(fleet.place_of(longer), -1);

  fleet.router.observe(fleet.replicas[0], std::nullopt, fleet.now);
  EXPECT_EQ(fleet.place_of(longer), 0);
}

TEST(Router, OtherCallersCannotShutAGatewayOutOfAnEngine) {
  Fleet fleet({}, 1);
  for (int i = 0; i < 2; ++i) {
    fleet.router.observe(fleet.replicas[0], LoadReport{.running = 1, .waiting = 50}, fleet.now);
  }
  EXPECT_EQ(fleet.place_of(fleet.send({})), 0);
  EXPECT_EQ(fleet.place_of(fleet.send({})), -1);
}

}  // namespace
}  // namespace davit::routing
