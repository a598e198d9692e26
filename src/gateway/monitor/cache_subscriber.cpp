#include "gateway/monitor/cache_subscriber.hpp"

#include <zmq_addon.hpp>

#include <list>

#include "base/log.hpp"
#include "gateway/monitor/cache_indexer.hpp"

namespace davit::gateway {
namespace {

using Frames = std::vector<zmq::message_t>;

// How soon the thread notices a new replica, a retired one, or a deadline.
constexpr auto tick = 100ms;
// For each silence in a replay. An engine whose replay is off never answers.
constexpr Duration replay_timeout = 1s;
// After this long without a connection, the log says so.
constexpr Duration connect_patience = 5s;
constexpr std::int64_t max_message_bytes = std::int64_t{64} << 20;
// So that one busy engine does not keep the others waiting.
constexpr int messages_per_turn = 64;
constexpr std::uint64_t end_of_replay = ~std::uint64_t{0};

Frames receive(zmq::socket_t& socket) {
  Frames frames;
  return zmq::recv_multipart(socket, std::back_inserter(frames), zmq::recv_flags::dontwait) ? std::move(frames)
                                                                                            : Frames();
}

// Every layout of a live or a replayed message ends with the sequence number and the payload.
std::optional<std::uint64_t> sequence_in(const Frames& frames) {
  if (frames.size() < 2 || frames.rbegin()[1].size() != sizeof(std::uint64_t)) return std::nullopt;
  std::uint64_t sequence = 0;
  for (const char byte : frames.rbegin()[1].to_string_view()) {
    sequence = (sequence << 8) | static_cast<std::uint8_t>(byte);
  }
  return sequence;
}

zmq::socket_t open_socket(zmq::context_t& context, zmq::socket_type type) {
  zmq::socket_t socket(context, type);
  socket.set(zmq::sockopt::linger, 0);
  socket.set(zmq::sockopt::ipv6, true);
  socket.set(zmq::sockopt::maxmsgsize, max_message_bytes);
  socket.set(zmq::sockopt::reconnect_ivl_max, 2000);
  return socket;
}

}  // namespace

class CacheSubscriber::Subscription {
 public:
  Subscription(zmq::context_t& context, std::shared_ptr<Pool> pool, const std::shared_ptr<Replica>& replica)
      : context_(context),
        replica_(replica),
        record_(std::move(pool), replica),
        events_(open_socket(context, zmq::socket_type::sub)),
        changes_(open_socket(context, zmq::socket_type::pair)) {
    static std::atomic<std::uint64_t> count = 0;
    const std::string channel = fmt::format("inproc://changes-{}", ++count);
    if (::zmq_socket_monitor(events_.handle(), channel.c_str(),
                             ZMQ_EVENT_HANDSHAKE_SUCCEEDED | ZMQ_EVENT_DISCONNECTED) != 0) {
      throw zmq::error_t();
    }
    changes_.connect(channel);
    events_.set(zmq::sockopt::subscribe, "");
    events_.connect(replica->spec.events);
  }
  Subscription(const Subscription&) = delete;
  Subscription& operator=(const Subscription&) = delete;
  // ZeroMQ's own thread would block for ever on a report that nobody is there to take.
  ~Subscription() { ::zmq_socket_monitor(events_.handle(), nullptr, 0); }

  [[nodiscard]] bool is_retired() const { return replica_->retired; }

  // Live messages wait in their socket while a replay is in progress.
  void add_to(std::vector<zmq::pollitem_t>& items) {
    items.push_back({changes_.handle(), 0, ZMQ_POLLIN, 0});
    items.push_back({(replay_ ? replay_ : events_).handle(), 0, ZMQ_POLLIN, 0});
  }

  void advance(bool has_input, TimePoint now) {
    if (has_input) take_changes();
    for (int i = 0; has_input && i < messages_per_turn; ++i) {
      Frames frames = receive(replay_ ? replay_ : events_);
      if (frames.empty()) break;
      replay_ ? take_replayed(frames) : take_live(std::move(frames));
    }
    if (replay_ && now > replay_deadline_) {
      can_replay_ = false;
      end_replay();
    }
    if (now > complain_at_) {
      complain_at_ = TimePoint::max();
      log::warning("{}: no cache events at {}, so kvaware routes to it as prefixaware does", replica_->name,
                   replica_->spec.events);
    }
  }

 private:
  // Whatever happened while there was no connection, a restart included, is learned by replaying from the beginning.
  void take_changes() {
    for (Frames change = receive(changes_); !change.empty(); change = receive(changes_)) {
      const bool is_connected = *change.front().data<std::uint16_t>() == ZMQ_EVENT_HANDSHAKE_SUCCEEDED;
      complain_at_ = is_connected ? TimePoint::max() : std::min(complain_at_, Clock::now() + connect_patience);
      replay_.close();
      held_back_.clear();
      last_live_.reset();
      record_.restart();
      can_replay_ = !replica_->spec.replay.empty();
      if (is_connected && can_replay_) begin_replay();
      // What is left of the old connection describes a cache that may be gone.
      for (bool has_more = !is_connected; has_more;) has_more = !receive(events_).empty();
    }
  }

  void take_live(Frames frames) {
    const std::optional<std::uint64_t> sequence = sequence_in(frames);
    if (!sequence) return record_.note_malformed("it has no sequence number");
    if (sequence <= std::exchange(last_live_, sequence)) record_.restart();
    if (*sequence <= record_.next() || !can_replay_) return record_.take(*sequence, frames.back().to_string_view());
    held_back_ = std::move(frames);
    begin_replay();
  }

  void take_replayed(const Frames& frames) {
    const std::uint64_t sequence = sequence_in(frames).value_or(end_of_replay);
    if (sequence == end_of_replay) return end_replay();
    replay_deadline_ = Clock::now() + replay_timeout;
    record_.take(sequence, frames.back().to_string_view());
  }

  // Each replay has a socket of its own, so that a late answer to an earlier one cannot be taken for part of it.
  void begin_replay() {
    std::string first(sizeof(std::uint64_t), '\0');
    for (size_t i = 0; i < first.size(); ++i) first[i] = static_cast<char>(record_.next() >> (56 - 8 * i));
    replay_ = open_socket(context_, zmq::socket_type::dealer);
    replay_.connect(replica_->spec.replay);
    std::array request{zmq::message_t(), zmq::message_t(first)};
    zmq::send_multipart(replay_, request, zmq::send_flags::dontwait);
    replay_deadline_ = Clock::now() + replay_timeout;
  }

  void end_replay() {
    replay_.close();
    const Frames frames = std::exchange(held_back_, {});
    if (const auto sequence = sequence_in(frames)) record_.take(*sequence, frames.back().to_string_view());
  }

  zmq::context_t& context_;
  std::shared_ptr<Replica> replica_;
  CacheIndexer record_;
  zmq::socket_t events_;
  zmq::socket_t changes_;
  // Open during a replay.
  zmq::socket_t replay_;
  bool can_replay_ = false;
  TimePoint replay_deadline_;
  // The live message that showed the gap.
  Frames held_back_;
  std::optional<std::uint64_t> last_live_;
  TimePoint complain_at_ = Clock::now() + connect_patience;
};

CacheSubscriber::CacheSubscriber() = default;

CacheSubscriber::~CacheSubscriber() = default;

void CacheSubscriber::follow(std::shared_ptr<Pool> pool, std::shared_ptr<Replica> replica) {
  if (replica->spec.events.empty()) {
    return log::warning("{}: the address of its cache events is not known, so kvaware routes to it as prefixaware does",
                        replica->name);
  }
  const std::scoped_lock lock(mutex_);
  added_.emplace_back(std::move(pool), std::move(replica));
  if (!thread_.joinable()) thread_ = std::jthread([this](const std::stop_token& stop) { run(stop); });
}

void CacheSubscriber::run(const std::stop_token& stop) {
  zmq::context_t context(1, 1 << 14);
  std::list<Subscription> feeds;
  std::vector<zmq::pollitem_t> items;
  const auto guarded = [](const std::function<void()>& work) {
    try {
      work();
    } catch (const zmq::error_t& error) {
      log::warning("cannot follow cache events: {}", error.what());
    }
  };
  while (!stop.stop_requested()) {
    std::unique_lock lock(mutex_);
    const auto newcomers = std::exchange(added_, {});
    lock.unlock();
    for (const auto& newcomer : newcomers) {
      guarded([&] { feeds.emplace_back(context, newcomer.first, newcomer.second); });
    }
    feeds.remove_if(std::mem_fn(&Subscription::is_retired));

    items.clear();
    for (Subscription& feed : feeds) feed.add_to(items);
    ::zmq_poll(items.data(), static_cast<int>(items.size()), tick.count());
    const TimePoint now = Clock::now();
    for (size_t i = 0; Subscription & feed : feeds) {
      guarded([&] { feed.advance(items[i].revents != 0 || items[i + 1].revents != 0, now); });
      i += 2;
    }
  }
}

}  // namespace davit::gateway
