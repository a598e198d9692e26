#include "agent/keeper.hpp"

#include "agent/users.hpp"
#include "base/log.hpp"
#include "base/process.hpp"
#include "weights/choice.hpp"
#include "weights/folder.hpp"
#include "weights/pull.hpp"

namespace davit::agent {
namespace {

namespace state = api::copy_state;

// A store's record of the listing as the source gave it. For an archive, the model's own lists what that held.
constexpr const char* origin_record = "origin";
constexpr Duration space_interval = 2s;

// A namespace's cache gets the agent's addresses for the usual sources, and nothing that could say who the agent is.
StringMap variables_for(const api::ModelCache& cache, const api::Order& order) {
  StringMap own = current_environment();
  if (!cache.key.ns.empty()) {
    static const Strings addresses{"HF_ENDPOINT",        "AWS_ENDPOINT_URL", "AWS_ENDPOINT_URL_S3",  "AWS_REGION",
                                   "AWS_DEFAULT_REGION", "AWS_CA_BUNDLE",    "STORAGE_EMULATOR_HOST"};
    std::erase_if(own, [](const auto& variable) { return std::ranges::count(addresses, variable.first) == 0; });
    own.insert({{"HOME", "/dev/null"}, {"AWS_EC2_METADATA_DISABLED", "true"}, {"NO_GCE_CHECK", "true"}});
  }
  StringMap all = order.variables;
  // The agent's session token would not go with another's key.
  if (all.contains("AWS_ACCESS_KEY_ID")) own.erase("AWS_SESSION_TOKEN");
  all.merge(own);
  return all;
}

// Each node has files of its own there.
bool is_local(const api::ModelCache& cache) { return cache.uri.starts_with(weights::folder_scheme); }

Strings nodes_in(const StringMap& roll, std::string_view wanted) {
  Strings nodes;
  for (const auto& [node, actual] : roll) {
    if (actual == wanted) nodes.push_back(node);
  }
  return nodes;
}

// Null if `stop` came first.
auto take_turn(std::counting_semaphore<>& turns, const std::stop_token& stop) {
  bool has_turn = false;
  while (!has_turn && !stop.stop_requested()) has_turn = turns.try_acquire_for(100ms);
  using Release = decltype([](std::counting_semaphore<>* taken) { taken->release(); });
  return std::unique_ptr<std::counting_semaphore<>, Release>(has_turn ? &turns : nullptr);
}

}  // namespace

Keeper::Keeper(Node& node, Roll roll, Assignment assignment)
    : node_(node),
      roll_(std::move(roll)),
      assignment_(std::move(assignment)),
      thread_([this](const std::stop_token& stop) { run(stop); }) {}

void Keeper::assign(Assignment assignment) {
  const std::scoped_lock lock(mutex_);
  if (assignment == assignment_) return;
  assignment_ = std::move(assignment);
  bell_.ring();
}

std::optional<Keeper::Status> Keeper::status() const {
  const std::scoped_lock lock(mutex_);
  return status_;
}

void Keeper::run(const std::stop_token& stop) {
  const std::stop_callback wake(stop, [this] { bell_.close(); });
  Backoff backoff(1s, 1min);
  TimePoint due = Clock::now();
  for (std::uint64_t rings = 0; bell_.wait(rings, due);) {
    std::unique_lock lock(mutex_);
    const Assignment assignment = assignment_;
    lock.unlock();
    const Copy copy(node_.options.root, assignment.cache, assignment.group);
    const Result<> outcome = keep(assignment, copy, stop);
    node_.ledger.settle(copy);
    if (stop.stop_requested()) return;
    if (outcome) {
      backoff.reset();
      due = Clock::now() + node_.options.check_interval;
    } else {
      show(state::failed, outcome.error().text());
      due = Clock::now() + (outcome.error().code == Code::no_space ? space_interval : backoff.next());
    }
  }
}

Result<> Keeper::keep(const Assignment& assignment, const Copy& copy, const std::stop_token& stop) {
  if (!assignment.fault.empty()) return fail(Code::invalid, "{}", assignment.fault);
  TRY(copy.prepare());
  const bool is_whole = copy.inspect(node_.options.scrub_interval, stop);
  if (!is_whole || !agrees_with_pin(assignment, copy)) {
    // Files that were left out can be added under a running pod.
    const weights::Listing own = copy.store().recall(origin_record).value_or(weights::Record()).listing;
    const bool only_grows =
        !own.left_out.empty() && node_.pins.find(copy.name()).value_or(own).whole().is_same_as(own.whole());
    if (is_whole && !only_grows && TRY(is_in_use(node_.client, node_.options, copy))) {
      return fail(Code::conflict,
                  "a pod here uses an earlier version of the model, which stays until the pod has gone");
    }
    if (const auto before = status(); !before || before->state != state::failed) {
      show(state::pending, assignment.order ? "" : "the operator has not said how to reach the source");
    }
    if (!assignment.order) return {};
    TRY(bring(assignment, copy, stop));
    std::ignore = agrees_with_pin(assignment, copy);
  }
  TRY(copy.link());
  node_.ledger.settle(copy);
  show(state::downloaded);
  show_bytes(copy.bytes(), copy.bytes());
  return {};
}

// It gives the pin what that lacks: the listing, its hashes, or files that it left out. A copy stands while the API is
// away.
bool Keeper::agrees_with_pin(const Assignment& assignment, const Copy& copy) const {
  if (is_local(assignment.cache)) return true;
  const std::optional<weights::Record> own = copy.store().recall(origin_record);
  if (!own || (assignment.cache.all_files && !own->listing.left_out.empty())) return false;
  const std::optional<weights::Listing> pinned = node_.pins.find(copy.name());
  const bool has_more = pinned && !pinned->left_out.empty() && pinned->whole().is_same_as(own->listing);
  if (pinned && !has_more && (pinned->has_all_hashes() || !pinned->is_same_as(own->listing))) {
    return pinned->is_same_as(own->listing);
  }
  const Result<weights::Listing> standing = node_.pins.propose(copy.name(), own->listing);
  return !standing || standing->is_same_as(own->listing);
}

Result<weights::Listing> Keeper::settle_listing(const api::ModelCache& cache, const Copy& copy,
                                                const weights::Source& origin, const std::stop_token& stop) {
  const std::optional<weights::Listing> pinned = node_.pins.find(copy.name());
  const auto on_wait = [&](const weights::Progress& progress) { show(state::pending, progress.wait->text()); };
  weights::Listing listing =
      pinned ? *pinned : TRY(weights::list_with_retries(origin, {.on_progress = on_wait, .stop = stop}));
  if (is_local(cache)) return listing;
  if (!pinned && origin.offers_choice()) listing = weights::choose_weights(listing, {});
  if (cache.all_files) listing = listing.whole();
  // What this node has already stays, whenever it was fetched.
  listing.widen_to(copy.store().recall(origin_record).value_or(weights::Record()).listing);
  return pinned && pinned->is_same_as(listing) ? listing : node_.pins.propose(copy.name(), listing);
}

Result<> Keeper::bring(const Assignment& assignment, const Copy& copy, const std::stop_token& stop) {
  const api::ModelCache& cache = assignment.cache;
  const api::Order order = assignment.order.value_or(api::Order());
  if (!order.refusal.empty()) return fail(Code::denied, "{}", order.refusal);
  const std::unique_ptr<weights::Source> origin = TRY(weights::open_source(cache.uri, variables_for(cache, order)));
  const bool pinned = node_.pins.find(copy.name()).has_value();
  weights::Listing listing = TRY(settle_listing(cache, copy, *origin, stop));

  copy.adopt(listing);
  const std::uint64_t size = listing.bytes();
  const std::uint64_t room = TRY(node_.ledger.reserve(copy, assignment.limit, std::max(size, cache.size), size));
  if (!is_local(cache)) listing = TRY(await_hashes(std::move(listing), copy, stop));
  const auto turn = take_turn(node_.turns, stop);
  if (!turn) return fail(Code::unavailable, "it was cancelled");

  // A retry is shown as a download only once it gets somewhere.
  const std::uint64_t held = copy.bytes();
  if (const auto before = status(); before && before->state != state::failed) show(state::downloading);
  const auto on_progress = [&](const weights::Progress& progress) {
    const bool has_failed = status().value_or(Status()).state == state::failed;
    if (!has_failed || progress.wait || copy.bytes() > held) {
      show(state::downloading, progress.wait ? progress.wait->text() : "");
    }
    show_bytes(size - std::min(size, progress.total - progress.done), size);
  };
  const Swarm swarm({*origin, listing, copy.name(), roll_, node_.options, node_.peers, node_.traffic});
  const Result<weights::Listing> pulled = weights::pull(swarm, {.uri = cache.uri,
                                                                .destination = copy.files(),
                                                                .store = copy.store().folder(),
                                                                .download = {.on_progress = on_progress, .stop = stop},
                                                                .room_to_unpack = room - size});
  // The folder is Davit's alone, so whatever stands in the way is debris.
  if (failed_with(pulled, Code::already_exists)) std::ranges::for_each(entries_of(copy.files()), remove_tree);
  const bool is_outdated = failed_with(pulled, Code::conflict) || failed_with(pulled, Code::not_found);
  if (is_outdated && pinned && nodes_in(roll_(), state::downloaded).empty()) TRY(node_.pins.withdraw(copy.name()));
  if (!pulled) return fail(pulled.error());

  for (weights::File& file : listing.files) file = copy.store().blobs().with_hash(file);
  TRY(copy.store().remember(origin_record, listing));
  TRY(copy.store().prune([](const weights::Store::Model& /*model*/) { return false; }));
  return {};
}

// Peers cannot be checked without hashes, so one node reads the origin and adds them to the pin, while the rest wait.
// This gives up waiting, and gives the listing without them, when this node is that one.
Result<weights::Listing> Keeper::await_hashes(weights::Listing listing, const Copy& copy, const std::stop_token& stop) {
  const Options& options = node_.options;
  std::set<std::string> stalled;
  std::pair<std::string, std::string> seen;
  TimePoint seen_since;
  while (!listing.has_all_hashes()) {
    StringMap roll = roll_();
    roll[options.node] = state::pending;
    Strings readers = rank_nodes(nodes_in(roll, state::downloading), copy.name());
    std::ranges::move(nodes_in(roll, state::downloaded), std::back_inserter(readers));
    std::ranges::move(rank_nodes(nodes_in(roll, state::pending), copy.name()), std::back_inserter(readers));
    const std::string reader =
        *std::ranges::find_if(readers, [&](const auto& node) { return !stalled.contains(node); });
    if (reader == options.node) break;

    show(state::pending, fmt::format("{} is reading the source", reader));
    const auto answer =
        node_.peers.send(reader, {.url = "/copies/" + copy.name(), .timeout = options.peer_timeout, .stop = stop});
    if (const std::pair now(reader, answer ? answer->body : ""); std::exchange(seen, now) != now) {
      seen_since = Clock::now();
    }
    if (Clock::now() > seen_since + options.peer_timeout * (answer ? 3 : 1)) stalled.insert(reader);
    if (!sleep_for(250ms, stop)) return fail(Code::unavailable, "it was cancelled");
    if (auto pinned = node_.pins.find(copy.name())) {
      if (!pinned->is_same_as(listing)) return fail(Code::conflict, "the source has changed since it was listed");
      listing = std::move(*pinned);
    }
  }
  return listing;
}

void Keeper::show(std::string_view state, std::string message) {
  {
    const std::scoped_lock lock(mutex_);
    if (status_ && status_->state == state && status_->details.message == message) return;
    if (!status_) status_.emplace(Status{}).details.copy = assignment_.cache.copy_name();
    log::write(state == state::failed ? log::Level::warning : log::Level::info,
               fmt::format("{}: {}{}{}", assignment_.cache.key.text(), state, message.empty() ? "" : ": ", message));
    status_->state = state;
    status_->details.message = std::move(message);
  }
  node_.on_change();
}

void Keeper::show_bytes(std::uint64_t done, std::uint64_t total) {
  const std::scoped_lock lock(mutex_);
  if (!status_) return;
  status_->details.done = done;
  status_->details.total = total;
}

}  // namespace davit::agent
