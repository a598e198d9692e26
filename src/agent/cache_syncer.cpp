#include "agent/cache_syncer.hpp"

#include "agent/copy_usage.hpp"
#include "base/log.hpp"
#include "base/process.hpp"
#include "weights/choice.hpp"
#include "weights/local_folder.hpp"
#include "weights/pull.hpp"

namespace davit::agent {
namespace {

namespace state = api::copy_state;

// A store's record of the listing as the source gave it. For an archive, the model's own lists what that held.
constexpr const char* origin_record = "origin";
constexpr Duration space_interval = 2s;

// A namespace's cache gets the agent's addresses for the usual sources, and nothing that could say who the agent is.
StringMap variables_for(const api::ModelCache& cache, const api::DownloadCredentials& credentials) {
  StringMap own = current_environment();
  if (!cache.key.ns.empty()) {
    static const Strings addresses{"HF_ENDPOINT",        "AWS_ENDPOINT_URL", "AWS_ENDPOINT_URL_S3",  "AWS_REGION",
                                   "AWS_DEFAULT_REGION", "AWS_CA_BUNDLE",    "STORAGE_EMULATOR_HOST"};
    std::erase_if(own, [](const auto& variable) { return std::ranges::count(addresses, variable.first) == 0; });
    own.insert({{"HOME", "/dev/null"}, {"AWS_EC2_METADATA_DISABLED", "true"}, {"NO_GCE_CHECK", "true"}});
  }
  StringMap all = credentials.variables;
  // The agent's session token would not go with another's key.
  if (all.contains("AWS_ACCESS_KEY_ID")) own.erase("AWS_SESSION_TOKEN");
  all.merge(own);
  return all;
}

// Each node has files of its own there.
bool is_local(const api::ModelCache& cache) { return cache.uri.starts_with(weights::folder_scheme); }

Strings nodes_in(const StringMap& copy_states, std::string_view wanted) {
  Strings nodes;
  for (const auto& [node, actual] : copy_states) {
    if (actual == wanted) nodes.push_back(node);
  }
  return nodes;
}

// Null if `stop` came first.
auto acquire_slot(std::counting_semaphore<>& download_slots, const std::stop_token& stop) {
  bool has_slot = false;
  while (!has_slot && !stop.stop_requested()) has_slot = download_slots.try_acquire_for(100ms);
  using Release = decltype([](std::counting_semaphore<>* taken) { taken->release(); });
  return std::unique_ptr<std::counting_semaphore<>, Release>(has_slot ? &download_slots : nullptr);
}

}  // namespace

CacheSyncer::CacheSyncer(SyncContext& context, GetCopyStates copy_states, Assignment assignment)
    : context_(context),
      copy_states_(std::move(copy_states)),
      assignment_(std::move(assignment)),
      thread_([this](const std::stop_token& stop) { run(stop); }) {}

void CacheSyncer::assign(Assignment assignment) {
  const std::scoped_lock lock(mutex_);
  if (assignment == assignment_) return;
  assignment_ = std::move(assignment);
  wakeup_.notify();
}

std::optional<CacheSyncer::Status> CacheSyncer::status() const {
  const std::scoped_lock lock(mutex_);
  return status_;
}

void CacheSyncer::run(const std::stop_token& stop) {
  const std::stop_callback wake(stop, [this] { wakeup_.close(); });
  Backoff backoff(1s, 1min);
  TimePoint due = Clock::now();
  for (std::uint64_t rings = 0; wakeup_.wait(rings, due);) {
    std::unique_lock lock(mutex_);
    const Assignment assignment = assignment_;
    lock.unlock();
    const ModelCopy copy(context_.options.root, assignment.cache, assignment.group);
    const Result<> outcome = sync(assignment, copy, stop);
    context_.reservations.release(copy);
    if (stop.stop_requested()) return;
    if (outcome) {
      backoff.reset();
      due = Clock::now() + context_.options.check_interval;
    } else {
      set_state(state::failed, outcome.error().text());
      due = Clock::now() + (outcome.error().code == Code::no_space ? space_interval : backoff.next());
    }
  }
}

Result<> CacheSyncer::sync(const Assignment& assignment, const ModelCopy& copy, const std::stop_token& stop) {
  if (!assignment.problem.empty()) return fail(Code::invalid, "{}", assignment.problem);
  TRY(copy.prepare());
  const bool is_whole = copy.verify_and_prune(context_.options.scrub_interval, stop);
  if (!is_whole || !matches_resolved(assignment, copy)) {
    // Files that were left out can be added under a running pod.
    const weights::Listing own = copy.store().load_record(origin_record).value_or(weights::Record()).listing;
    const bool only_grows =
        !own.left_out.empty() && context_.listings.find(copy.name()).value_or(own).whole().is_same_as(own.whole());
    if (is_whole && !only_grows && TRY(is_in_use(context_.client, context_.options, copy))) {
      return fail(Code::conflict,
                  "a pod here uses an earlier version of the model, which stays until the pod has gone");
    }
    if (const auto before = status(); !before || before->state != state::failed) {
      set_state(state::pending, assignment.credentials ? "" : "the operator has not said how to reach the source");
    }
    if (!assignment.credentials) return {};
    TRY(download(assignment, copy, stop));
    std::ignore = matches_resolved(assignment, copy);
  }
  TRY(copy.link());
  context_.reservations.release(copy);
  set_state(state::downloaded);
  set_progress(copy.bytes(), copy.bytes());
  return {};
}

// It adds what the resolved listing lacks: hashes, files that were left out, or the listing itself. A copy stays valid
// while the API is away.
bool CacheSyncer::matches_resolved(const Assignment& assignment, const ModelCopy& copy) const {
  if (is_local(assignment.cache)) return true;
  const std::optional<weights::Record> own = copy.store().load_record(origin_record);
  if (!own || (assignment.cache.all_files && !own->listing.left_out.empty())) return false;
  const std::optional<weights::Listing> resolved = context_.listings.find(copy.name());
  const bool has_more = resolved && !resolved->left_out.empty() && resolved->whole().is_same_as(own->listing);
  if (resolved && !has_more && (resolved->has_all_hashes() || !resolved->is_same_as(own->listing))) {
    return resolved->is_same_as(own->listing);
  }
  const Result<weights::Listing> current = context_.listings.propose(copy.name(), own->listing);
  return !current || current->is_same_as(own->listing);
}

Result<weights::Listing> CacheSyncer::resolve_listing(const api::ModelCache& cache, const ModelCopy& copy,
                                                      const weights::Source& origin,
                                                      const std::optional<weights::Listing>& resolved,
                                                      const std::stop_token& stop) {
  const auto on_wait = [&](const weights::Progress& progress) { set_state(state::pending, progress.wait->text()); };
  weights::Listing listing =
      resolved ? *resolved : TRY(weights::list_with_retries(origin, {.on_progress = on_wait, .stop = stop}));
  if (is_local(cache)) return listing;
  if (!resolved && origin.offers_choice()) listing = weights::choose_weights(listing, {});
  if (cache.all_files) listing = listing.whole();
  // What this node has already stays, whenever it was fetched.
  listing.widen_to(copy.store().load_record(origin_record).value_or(weights::Record()).listing);
  return resolved && resolved->is_same_as(listing) ? listing : context_.listings.propose(copy.name(), listing);
}

Result<> CacheSyncer::download(const Assignment& assignment, const ModelCopy& copy, const std::stop_token& stop) {
  const api::ModelCache& cache = assignment.cache;
  const api::DownloadCredentials credentials = assignment.credentials.value_or(api::DownloadCredentials());
  if (!credentials.refusal.empty()) return fail(Code::denied, "{}", credentials.refusal);
  const std::unique_ptr<weights::Source> origin =
      TRY(weights::open_source(cache.uri, variables_for(cache, credentials)));
  const std::optional<weights::Listing> resolved = context_.listings.find(copy.name());
  weights::Listing listing = TRY(resolve_listing(cache, copy, *origin, resolved, stop));

  copy.adopt(listing);
  const std::uint64_t size = listing.bytes();
  const std::uint64_t room =
      TRY(context_.reservations.reserve(copy, assignment.limit, std::max(size, cache.size), size));
  if (!is_local(cache)) listing = TRY(await_hashes(std::move(listing), copy, stop));
  const auto slot = acquire_slot(context_.download_slots, stop);
  if (!slot) return fail(Code::unavailable, "it was cancelled");

  // A retry is shown as a download only once it gets somewhere.
  const std::uint64_t held = copy.bytes();
  if (const auto before = status(); before && before->state != state::failed) set_state(state::downloading);
  const auto on_progress = [&](const weights::Progress& progress) {
    const bool has_failed = status().value_or(Status()).state == state::failed;
    if (!has_failed || progress.wait || copy.bytes() > held) {
      set_state(state::downloading, progress.wait ? progress.wait->text() : "");
    }
    set_progress(size - std::min(size, progress.total - progress.done), size);
  };
  const PeerSource source(
      {*origin, listing, copy.name(), copy_states_, context_.options, context_.peers, context_.received});
  const Result<weights::Listing> pulled = weights::pull(source, {.uri = cache.uri,
                                                                 .destination = copy.files(),
                                                                 .store = copy.store().folder(),
                                                                 .download = {.on_progress = on_progress, .stop = stop},
                                                                 .room_to_unpack = room - size});
  // The folder is Davit's alone, so whatever is in the way can go.
  if (failed_with(pulled, Code::already_exists)) std::ranges::for_each(entries_of(copy.files()), remove_tree);
  const bool is_outdated = failed_with(pulled, Code::conflict) || failed_with(pulled, Code::not_found);
  if (is_outdated && resolved && nodes_in(copy_states_(), state::downloaded).empty()) {
    TRY(context_.listings.withdraw(copy.name()));
  }
  if (!pulled) return fail(pulled.error());

  for (weights::File& file : listing.files) file = copy.store().blobs().with_hash(file);
  TRY(copy.store().save_record(origin_record, listing));
  TRY(copy.store().prune([](const weights::Store::Model& /*model*/) { return false; }));
  return {};
}

// Peers cannot be checked without hashes, so one node reads the origin and publishes them, while the rest wait.
// This gives up waiting, and gives the listing without them, when this node is that one.
Result<weights::Listing> CacheSyncer::await_hashes(weights::Listing listing, const ModelCopy& copy,
                                                   const std::stop_token& stop) {
  const Options& options = context_.options;
  std::set<std::string> stalled;
  std::pair<std::string, std::string> seen;
  TimePoint seen_since;
  while (!listing.has_all_hashes()) {
    StringMap copy_states = copy_states_();
    copy_states[options.node] = state::pending;
    Strings readers = rank_nodes(nodes_in(copy_states, state::downloading), copy.name());
    std::ranges::move(nodes_in(copy_states, state::downloaded), std::back_inserter(readers));
    std::ranges::move(rank_nodes(nodes_in(copy_states, state::pending), copy.name()), std::back_inserter(readers));
    const std::string reader =
        *std::ranges::find_if(readers, [&](const auto& node) { return !stalled.contains(node); });
    if (reader == options.node) break;

    set_state(state::pending, fmt::format("{} is reading the source", reader));
    const auto answer =
        context_.peers.send(reader, {.url = "/copies/" + copy.name(), .timeout = options.peer_timeout, .stop = stop});
    if (const std::pair now(reader, answer ? answer->body : ""); std::exchange(seen, now) != now) {
      seen_since = Clock::now();
    }
    if (Clock::now() > seen_since + options.peer_timeout * (answer ? 3 : 1)) stalled.insert(reader);
    if (!sleep_for(250ms, stop)) return fail(Code::unavailable, "it was cancelled");
    if (auto resolved = context_.listings.find(copy.name())) {
      if (!resolved->is_same_as(listing)) return fail(Code::conflict, "the source has changed since it was listed");
      listing = std::move(*resolved);
    }
  }
  return listing;
}

void CacheSyncer::set_state(std::string_view state, std::string message) {
  {
    const std::scoped_lock lock(mutex_);
    if (status_ && status_->state == state && status_->details.message == message) return;
    if (!status_) status_.emplace(Status{}).details.copy = assignment_.cache.copy_name();
    log::write(state == state::failed ? log::Level::warning : log::Level::info,
               fmt::format("{}: {}{}{}", assignment_.cache.key.text(), state, message.empty() ? "" : ": ", message));
    status_->state = state;
    status_->details.message = std::move(message);
  }
  context_.on_change();
}

void CacheSyncer::set_progress(std::uint64_t done, std::uint64_t total) {
  const std::scoped_lock lock(mutex_);
  if (!status_) return;
  status_->details.done = done;
  status_->details.total = total;
}

}  // namespace davit::agent
