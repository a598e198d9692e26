#include "sim/bootstrap_connector.hpp"

namespace davit::sim {
namespace {

// A batch may have a list of values, one for each prompt.
const Json& bootstrap_field(const Json& body, std::string_view name) {
  const Json& value = member(body, name);
  const Json::array_t& prompts = list_at(body, "prompt");
  const bool is_batch = !prompts.empty() && !prompts.front().is_number();
  return is_batch && list_at(value).size() == prompts.size() ? value.front() : value;
}

Result<Duration> read_timeout(const StringMap& environment, std::string_view name, Duration fallback) {
  const std::string& text = value_of(environment, name);
  if (text.empty()) return fallback;
  const std::optional seconds = parse_number<std::uint32_t>(text);
  if (!seconds) return fail(Code::misuse, "{} must be a whole number of seconds, and is \"{}\"", name, text);
  return std::chrono::seconds(*seconds);
}

}  // namespace

Result<BootstrapOptions> read_bootstrap_options(std::uint16_t port, const StringMap& environment) {
  BootstrapOptions options{.port = port};
  options.bootstrap_timeout =
      TRY(read_timeout(environment, "SGLANG_DISAGGREGATION_BOOTSTRAP_TIMEOUT", options.bootstrap_timeout));
  options.waiting_timeout =
      TRY(read_timeout(environment, "SGLANG_DISAGGREGATION_WAITING_TIMEOUT", options.waiting_timeout));
  return options;
}

// One engine's place in a room. Giving it up before the cache is sent fails the other engine.
class BootstrapConnector::Seat {
 public:
  Seat(BootstrapConnector& connector, std::uint64_t number) : connector_(connector), number_(number) {
    change([](Room& room) { ++room.seats; });
  }
  Seat(const Seat&) = delete;
  Seat& operator=(const Seat&) = delete;

  ~Seat() {
    change([this](Room& room) {
      if (room.stage != Room::Stage::sent) room.stage = Room::Stage::abandoned;
      if (--room.seats == 0) connector_.rooms_.erase(number_);
    });
  }

  void change(const std::function<void(Room&)>& edit) {
    const std::scoped_lock lock(connector_.mutex_);
    edit(connector_.rooms_[number_]);
    connector_.changed_.notify_all();
  }

  // Waits for both engines to be in the room, and for it to reach `stage`.
  Result<Room> await(Room::Stage stage, Duration timeout, const std::function<bool()>& has_left) {
    const TimePoint deadline = Clock::now() + timeout;
    do {
      std::unique_lock lock(connector_.mutex_);
      const Room& room = connector_.rooms_[number_];
      const auto is_reached = [&] {
        return room.stage >= stage && (room.seats > 1 || room.stage >= Room::Stage::sent);
      };
      if (!connector_.changed_.wait_for(lock, hang_up_check_interval, is_reached)) continue;
      if (room.stage != Room::Stage::abandoned) return room;
      return fail(Code::unavailable, "the other engine left bootstrap room {}", number_);
    } while (!has_left() && Clock::now() < deadline);
    return fail(Code::unavailable, "timed out after {} in bootstrap room {}", format_duration(timeout), number_);
  }

 private:
  BootstrapConnector& connector_;
  std::uint64_t number_;
};

class BootstrapConnector::Prefill final : public Transfer {
 public:
  Prefill(BootstrapConnector& connector, std::uint64_t room) : connector_(connector), room_(room) {}

  Result<> prepare(Completion& completion, const http::Responder& caller) override {
    completion.job.part = Part::prefill;
    completion.job.output_tokens = 1;
    completion.reaches_limit = true;
    // Only now, since a request that is refused never reaches the room, and leaves its decoder waiting.
    seat_.emplace(connector_, room_);
    return await(Room::Stage::meeting, caller);
  }

  Result<Json> finish(std::unique_ptr<LiveEngine::Generation> generation, const http::Responder& caller) override {
    seat_->change([&](Room& room) {
      room.stage = std::max(room.stage, Room::Stage::computed);
      room.prompt_tokens = generation->prompt_tokens();
      room.cached_tokens = generation->cached_tokens();
    });
    TRY(await(Room::Stage::sent, caller));
    return Json::object();
  }

 private:
  Result<> await(Room::Stage stage, const http::Responder& caller) {
    TRY(seat_->await(stage, connector_.options_.bootstrap_timeout, [&] { return caller.caller_leaves_within(0s); }));
    return {};
  }

  BootstrapConnector& connector_;
  std::uint64_t room_;
  std::optional<Seat> seat_;
};

class BootstrapConnector::Decode final : public Transfer {
 public:
  Decode(BootstrapConnector& connector, http::Address prefill, std::uint64_t room)
      : connector_(connector), prefill_(std::move(prefill)), room_(room) {}

  Result<> prepare(Completion& completion, const http::Responder& caller) override {
    const Json arguments{{"room", room_}, {"timeout", connector_.options_.waiting_timeout / 1s}};
    const Json sent = TRY(connector_.fetch(prefill_, arguments, caller));
    completion.job.part = Part::decode;
    completion.reported_cached_tokens = integer_at(sent, "cached_tokens");
    return {};
  }

 private:
  BootstrapConnector& connector_;
  http::Address prefill_;
  std::uint64_t room_;
};

BootstrapConnector::BootstrapConnector(LiveEngine& engine, std::optional<http::Listener> bootstrap,
                                       BootstrapOptions options)
    : Connector(engine), options_(options) {
  if (bootstrap) bootstrap_.emplace(std::move(*bootstrap), std::bind_front(&BootstrapConnector::answer, this));
}

Result<std::unique_ptr<Transfer>> BootstrapConnector::begin(const Json& body) {
  const Json& room = bootstrap_field(body, "bootstrap_room");
  if (!room.is_number_unsigned()) return fail(Code::invalid, "a request to this engine needs a bootstrap room id");
  if (bootstrap_) return std::make_unique<Prefill>(*this, room.get<std::uint64_t>());
  const auto port = static_cast<std::uint16_t>(integer_at(bootstrap_field(body, "bootstrap_port"), {}, options_.port));
  const http::Address prefill{text_at(bootstrap_field(body, "bootstrap_host")), port};
  if (prefill.host.empty()) return fail(Code::invalid, "a request to this engine needs a bootstrap host");
  return std::make_unique<Decode>(*this, prefill, room.get<std::uint64_t>());
}

Result<Json> BootstrapConnector::answer(PeerCall& decoder) {
  Seat seat(*this, integer_at(decoder.arguments, "room"));
  const std::chrono::seconds timeout(integer_at(decoder.arguments, "timeout"));
  const auto has_left = [&] { return !decoder.keep_alive(); };
  const Room room = TRY(seat.await(Room::Stage::computed, timeout, has_left));
  const TimePoint end = Clock::now() + time_to_send(decoder, static_cast<std::int64_t>(room.prompt_tokens));
  while (Clock::now() < end) {
    TRY(decoder.hold_for(std::min(end - Clock::now(), hang_up_check_interval)));
    // Prefill's own caller may leave meanwhile.
    TRY(seat.await(Room::Stage::computed, timeout, has_left));
  }
  seat.change([](Room& shared) { shared.stage = std::max(shared.stage, Room::Stage::sent); });
  return Json{{"cached_tokens", room.cached_tokens}};
}

}  // namespace davit::sim
