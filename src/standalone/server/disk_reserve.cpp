#include "standalone/server/disk_reserve.hpp"

#include <fcntl.h>
#include <unistd.h>

#include "base/quantity.hpp"

namespace davit::standalone {
namespace {

constexpr std::uint64_t full_bytes = std::uint64_t{16} << 20;
// Whatever else writes to the disk can take what a write leaves of a step.
constexpr std::uint64_t step_bytes = std::uint64_t{256} << 10;
constexpr std::uint64_t least_free_bytes = std::uint64_t{4} << 20;
constexpr int steps_to_start = 4;

}  // namespace

DiskReserve::DiskReserve(fs::path file) : file_(std::move(file)), bytes_(size_of(file_)) {
  for (int step = 0; step < steps_to_start && !check(); ++step) release();
  refill();
}

Result<> DiskReserve::check() const {
  const std::uint64_t free = free_space_in(file_.parent_path());
  if (free >= least_free_bytes) return {};
  return fail(Code::no_space, "the disk that holds {} is full, with {} free", file_.parent_path().native(),
              format_bytes(free))
      .next_step("free some space, as with `davit delete` and `davit models prune`");
}

bool DiskReserve::release() {
  if (bytes_ == 0) return false;
  bytes_ -= std::min(bytes_, step_bytes);
  return ::truncate(file_.c_str(), static_cast<off_t>(bytes_)) == 0;
}

void DiskReserve::refill() {
  if (bytes_ >= full_bytes || free_space_in(file_.parent_path()) < full_bytes - bytes_ + 2 * least_free_bytes) return;
  if (const Result<Descriptor> file = open_file(file_, O_WRONLY | O_CREAT, 0600)) {
    ::posix_fallocate(file->get(), 0, full_bytes);
  }
  bytes_ = size_of(file_);
}

}  // namespace davit::standalone
