// Room on the data folder's disk, held in a file. Once the disk is full it is given up a little at a time, so that a
// key can still be revoked, a model deleted, and every status say what is wrong.
#pragma once

#include "base/files.hpp"

namespace davit::standalone {

class DiskReserve {
 public:
  // Gives up enough for a start if the disk is full.
  explicit DiskReserve(fs::path file);

  // Fails, naming the disk, while it is too full for anything new. Any thread may ask.
  [[nodiscard]] Result<> check() const;
  // False if there is nothing left.
  bool release();
  // Takes back what was given up, if there is room by now.
  void refill();

 private:
  fs::path file_;
  std::uint64_t bytes_;
};

}  // namespace davit::standalone
