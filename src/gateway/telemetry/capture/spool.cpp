#include "gateway/telemetry/capture/spool.hpp"

#include <fcntl.h>

#include <algorithm>

#include "base/digest.hpp"
#include "base/quantity.hpp"
#include "base/uuid7.hpp"

namespace davit::gateway::capture {
namespace {

constexpr int format = 1;
constexpr std::string_view index_name = "destination.json";
// The folder for batches that are arriving from another spool.
constexpr std::string_view incoming_name = "incoming";
// A batch is held in memory while it is sent.
constexpr std::uint64_t max_batch_bytes = std::uint64_t{4} << 20;
// Each upload costs CPU, and money, whatever its size.
constexpr Duration least_gap = 100ms;

std::string describe_limit(std::uint64_t bytes) {
  return fmt::format("the spool is at its limit of {} (--spool-size)", format_bytes(bytes));
}

}  // namespace

Result<std::string> read_batch(const fs::path& path) {
  const size_t size = size_of(path);
  std::string lines;
  lines.resize_and_overwrite(size, [size](char* /*bytes*/, size_t /*room*/) { return size; });
  if (!read_at(TRY(open_file(path, O_RDONLY)).get(), 0, lines)) {
    return fail(Code::unavailable, "cannot read {}", path.native());
  }
  lines.resize(lines.rfind('\n') + 1);
  return lines;
}

Spool::Spool(fs::path folder, std::uint64_t max_bytes, Listener listener)
    : folder_(std::move(folder)), max_bytes_(max_bytes), listener_(std::move(listener)) {}

Result<> Spool::recover() {
  const std::scoped_lock lock(mutex_);
  remove_tree(folder_ / incoming_name);
  for (const fs::path& folder : entries_of(folder_)) {
    if (!path_exists(folder / index_name)) continue;
    if (const Result<> recovered = recover_queue(folder); !recovered) {
      return fail(recovered.error()).within((folder / index_name).native());
    }
  }
  for (const auto& [endpoint, queue] : queues_) listener_.on_ready(endpoint);
  return {};
}

Result<> Spool::recover_queue(const fs::path& folder) {
  const Json stored = TRY(parse_json(TRY(read_file(folder / index_name))));
  if (const auto found = integer_at(stored, "format"); found != format) {
    return fail(Code::invalid, "it is in format {}, and this Davit reads format {}", found, format)
        .next_step("run the Davit that wrote it, or move its folder away");
  }
  Queue queue{.destination = read_destination(stored), .is_saved = true, .is_retired = true};
  for (const fs::path& path : entries_of(folder)) {
    const auto tier = std::ranges::find_if(
        api::tiers, [&](api::CaptureTier each) { return path.extension() == fmt::format(".{}", folder_of(each)); });
    if (tier == api::tiers.end()) continue;
    queue.bytes += queue.closed.emplace_back(*tier, path.stem(), size_of(path)).bytes;
  }
  bytes_ += queue.bytes;
  const ObjectKey endpoint = queue.destination.endpoint;
  queues_[endpoint] = std::move(queue);
  forget_if_done(endpoint);
  return {};
}

void Spool::set_destination(const Destination& destination) {
  const std::scoped_lock lock(mutex_);
  Queue& queue = queues_[destination.endpoint];
  queue.is_retired = false;
  if (std::exchange(queue.destination, destination) == destination) return;
  // If this fails, it is tried again, and reported, with the next record.
  if (std::exchange(queue.is_saved, false)) std::ignore = save(queue);
}

void Spool::retire(const ObjectKey& endpoint) {
  const std::scoped_lock lock(mutex_);
  const auto found = queues_.find(endpoint);
  if (found == queues_.end()) return;
  found->second.is_retired = true;
  close_due(found->second, TimePoint::max());
  forget_if_done(endpoint);
}

void Spool::append(const ObjectKey& endpoint, api::CaptureTier tier, const api::TierSettings& settings,
                   std::string_view line, TimePoint now) {
  const std::scoped_lock lock(mutex_);
  const auto found = queues_.find(endpoint);
  if (found == queues_.end()) return;
  Queue& queue = found->second;
  Result<> written = make_room(queue, line.size());
  if (written) {
    OpenBatch& batch = queue.open[tier];
    if (batch.id.empty()) {
      batch = {{tier, make_uuid7(WallClock::now())}, 0, settings.batch_size, now + settings.flush_interval};
    }
    written = write(queue, batch, line);
    // Part of the line may be in the file, so nothing can follow it there.
    if (!written) batch.due = now;
    close_due(queue, now);
  }
  if (!written) listener_.on_dropped(endpoint, 1, written.error().text());
}

Result<> Spool::adopt(const Destination& destination, const Batch& batch, std::uint64_t offset,
                      std::string_view piece) {
  const std::scoped_lock lock(mutex_);
  if (bytes_ + batch.bytes > max_bytes_) return fail(Code::no_space, "{}", describe_limit(max_bytes_));
  const fs::path arriving = folder_ / incoming_name / batch.id;
  if (offset != 0 && offset != size_of(arriving)) return fail(Code::conflict, "an earlier piece is missing");
  TRY(make_folders(arriving.parent_path()));
  const Descriptor file = TRY(open_file(arriving, O_WRONLY | O_CREAT | (offset == 0 ? O_TRUNC : O_APPEND), 0600));
  TRY(write_all(file.get(), piece, arriving.native()));
  if (offset + piece.size() < batch.bytes) return {};

  const auto [entry, is_new] = queues_.try_emplace(destination.endpoint);
  Queue& queue = entry->second;
  if (is_new) queue = {.destination = destination, .is_retired = true};
  if (!queue.is_saved) TRY(save(queue));
  TRY(durable_rename(arriving, path_of(queue, batch)));
  // The sender may have missed the answer to an earlier try.
  if (std::ranges::count(queue.closed, batch.id, &Batch::id) > 0) return {};
  queue.closed.push_back(batch);
  queue.bytes += batch.bytes;
  bytes_ += batch.bytes;
  if (queue.closed.size() == 1) listener_.on_ready(destination.endpoint);
  return {};
}

void Spool::close_due(TimePoint now) {
  const std::scoped_lock lock(mutex_);
  for (auto& [endpoint, queue] : queues_) {
    close_due(queue, now);
    for (auto& [tier, batch] : queue.open) batch.file = {};
  }
}

// While earlier batches wait, or follow closely, a full one goes on growing: fewer and larger writes keep up better.
void Spool::close_due(Queue& queue, TimePoint now) const {
  for (auto each = queue.open.begin(); each != queue.open.end();) {
    const OpenBatch& batch = each->second;
    const bool is_full =
        batch.bytes >= max_batch_bytes ||
        (batch.records >= batch.wanted_records && queue.closed.empty() && now >= queue.last_closed + least_gap);
    if (!is_full && now < batch.due) {
      ++each;
      continue;
    }
    if (batch.bytes == 0) {
      remove_tree(path_of(queue, batch));
    } else {
      queue.last_closed = std::min(now, batch.due);
      queue.closed.push_back(static_cast<const Batch&>(batch));
      if (queue.closed.size() == 1) listener_.on_ready(queue.destination.endpoint);
    }
    each = queue.open.erase(each);
  }
}

std::optional<Destination> Spool::destination_of(const ObjectKey& endpoint) const {
  const std::scoped_lock lock(mutex_);
  const auto found = queues_.find(endpoint);
  return found == queues_.end() ? std::nullopt : std::optional(found->second.destination);
}

std::optional<Spool::BatchFile> Spool::next(const ObjectKey& endpoint) const {
  const std::scoped_lock lock(mutex_);
  const auto found = queues_.find(endpoint);
  if (found == queues_.end() || found->second.closed.empty()) return std::nullopt;
  const Queue& queue = found->second;
  return BatchFile{queue.closed.front(), path_of(queue, queue.closed.front())};
}

void Spool::remove_next(const ObjectKey& endpoint) {
  const std::scoped_lock lock(mutex_);
  Queue& queue = queues_.at(endpoint);
  discard(queue, queue.closed.front());
  queue.closed.pop_front();
  forget_if_done(endpoint);
}

std::map<ObjectKey, std::uint64_t> Spool::bytes() const {
  const std::scoped_lock lock(mutex_);
  std::map<ObjectKey, std::uint64_t> sizes;
  for (const auto& [endpoint, queue] : queues_) sizes[endpoint] = queue.bytes;
  return sizes;
}

fs::path Spool::folder_for(const ObjectKey& endpoint) const {
  return folder_ / sha256_hex(endpoint.text()).substr(0, 24);
}

fs::path Spool::path_of(const Queue& queue, const Batch& batch) const {
  return folder_for(queue.destination.endpoint) / fmt::format("{}.{}", batch.id, folder_of(batch.tier));
}

Result<> Spool::save(Queue& queue) const {
  const fs::path folder = folder_for(queue.destination.endpoint);
  Json stored = write_destination(queue.destination);
  stored["format"] = format;
  TRY(make_folders(folder));
  TRY(write_file(folder / index_name, to_text(stored), 0600));
  queue.is_saved = true;
  return {};
}

Result<> Spool::write(Queue& queue, OpenBatch& batch, std::string_view line) {
  if (!queue.is_saved) TRY(save(queue));
  if (!batch.file) batch.file = TRY(open_file(path_of(queue, batch), O_WRONLY | O_CREAT | O_APPEND, 0600));
  TRY(write_all(batch.file.get(), line, folder_.native()));
  ++batch.records;
  for (std::uint64_t* total : {&batch.bytes, &queue.bytes, &bytes_}) *total += line.size();
  return {};
}

// Whoever holds the most gives up its newest, so that one endpoint's outage costs the others nothing.
Result<> Spool::make_room(const Queue& asking, std::uint64_t bytes) {
  while (bytes_ + bytes > max_bytes_) {
    const std::string cause = describe_limit(max_bytes_);
    Queue& largest =
        std::ranges::max_element(queues_, {}, [](const auto& entry) { return entry.second.bytes; })->second;
    if (largest.bytes <= asking.bytes + bytes || largest.closed.size() < 2) return fail(Code::no_space, "{}", cause);
    const std::string lines = read_batch(path_of(largest, largest.closed.back())).value_or("");
    listener_.on_dropped(largest.destination.endpoint, std::ranges::count(lines, '\n'), cause);
    discard(largest, largest.closed.back());
    largest.closed.pop_back();
  }
  return {};
}

void Spool::discard(Queue& queue, const Batch& batch) {
  remove_tree(path_of(queue, batch));
  queue.bytes -= batch.bytes;
  bytes_ -= batch.bytes;
}

void Spool::forget_if_done(const ObjectKey& endpoint) {
  const Queue& queue = queues_.at(endpoint);
  if (!queue.is_retired || !queue.closed.empty() || !queue.open.empty()) return;
  remove_tree(folder_for(endpoint));
  queues_.erase(endpoint);
}

}  // namespace davit::gateway::capture
