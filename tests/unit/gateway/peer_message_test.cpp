#include "gateway/peers/peer_message.hpp"

#include "routing/fleet.hpp"

namespace davit::gateway {
namespace {

using namespace std::string_literals;

constexpr TimePoint sent_at(5h);
// On the clock of another machine.
constexpr TimePoint read_at(900h);

Result<std::vector<PeerMessage>> read_all(std::string_view bytes, size_t step) {
  PeerMessageReader reader;
  std::vector<PeerMessage> messages;
  for (size_t at = 0; at < bytes.size(); at += step) {
    TRY(reader.read(bytes.substr(at, step), read_at, [&](PeerMessage& message) -> Result<> {
      messages.push_back(std::move(message));
      return {};
    }));
  }
  return messages;
}

std::string written(std::vector<routing::Update> updates) {
  PeerMessage message{.ends_history = true};
  message.pools.push_back({7, std::move(updates)});
  return PeerMessageWriter().write(message, sent_at);
}

TEST(PeerMessage, AWaitingRequestArrivesWithItsAgeAndItsHashesButNoText) {
  const routing::Request request = routing::prompt("my secret");
  const routing::Queued queued{.prompt = request.prompt, .priority = -3, .team = "\xff", .subset = {4, 9}, .delay = 2s};
  const std::string bytes = written({{1, sent_at - 3ms, queued}});
  EXPECT_FALSE(bytes.contains("secret"));

  const routing::Update update = read_all(bytes, 1).value().at(0).pools.at(0).updates.at(0);
  const auto& read = std::get<routing::Queued>(update.change);
  EXPECT_EQ(update.at, read_at - 3ms);
  EXPECT_EQ(read.prompt.blocks(), request.prompt.blocks());
  EXPECT_EQ(std::tie(read.priority, read.team, read.subset, read.delay),
            std::tie(queued.priority, queued.team, queued.subset, queued.delay));
}

TEST(PeerMessage, CarriesWhereAPromptIsReadAndWhatATransferCosts) {
  PeerMessage message;
  routing::LearnedPool learned;
  learned.costs.transfer = {1e-4, 3};
  message.pools.push_back({.updates = {{1, sent_at, routing::Queued{.prefill = routing::Prefill::done, .revision = 9}},
                                       {2, sent_at, routing::Dispatched{.prefill = routing::Prefill::pending}}},
                           .learned = learned});
  const PeerMessage::Pool pool = read_all(PeerMessageWriter().write(message, sent_at), 99).value().at(0).pools.at(0);
  const auto& queued = std::get<routing::Queued>(pool.updates.at(0).change);
  EXPECT_EQ(std::pair(queued.prefill, queued.revision), std::pair(routing::Prefill::done, 9UL));
  EXPECT_EQ(std::get<routing::Dispatched>(pool.updates.at(1).change).prefill, routing::Prefill::pending);
  EXPECT_EQ(pool.learned.value().costs.transfer.value, 1e-4);
}

TEST(PeerMessage, ALargeBatchIsSplitAndOnlyItsLastPartEndsTheHistory) {
  const routing::Dispatched longest{.prompt = routing::prompt("", 600'000).prompt};
  const auto messages = read_all(written({2000, {1, sent_at, longest}}), 16'384).value();
  size_t updates = 0;
  for (const PeerMessage& message : messages) {
    updates += message.pools.at(0).updates.size();
    EXPECT_EQ(message.ends_history, &message == &messages.back());
  }
  EXPECT_EQ(updates, 2000);
}

// This is what the first release with peers wrote, with a stage and a field that it does not have.
TEST(PeerMessage, KeepsItsFormAndSkipsWhatALaterReleaseAdds) {
  const std::string bytes =
      "\0\0\0\x1a\x0a\x15\x09\x07\0\0\0\0\0\0\0\x12\x02\x08\x63\x12\x06\x08\x01\x10\x05\x58\x01\xf8\x07\x01"s;
  const PeerMessage::Pool pool = read_all(bytes, 99).value().at(0).pools.at(0);
  ASSERT_EQ(pool.updates.size(), 1);
  EXPECT_EQ(std::tie(pool.id, pool.updates[0].request), std::tuple(7, 5));
  EXPECT_TRUE(std::get<routing::FirstByte>(pool.updates[0].change).is_answer);
}

TEST(PeerMessage, NumbersThatWouldSpoilTheRouterAreRefused) {
  PeerMessage message;
  message.pools.push_back({.replicas = {{.token_scale = NAN}}});
  EXPECT_THAT(read_all(PeerMessageWriter().write(message, sent_at), 99).error().message, HasSubstr("malformed"));
  const routing::Dispatched impossible{.prompt = {{1, 2, 3}, 10}};
  EXPECT_THAT(read_all(written({{1, sent_at, impossible}}), 99).error().message, HasSubstr("too many blocks"));
}

}  // namespace
}  // namespace davit::gateway
