// Makes a folder hold a model. No file appears in it before all have been fetched and checked, and a new folder
// appears whole, by one rename.
#pragma once

#include <limits>

#include "weights/download.hpp"
#include "weights/weight_filter.hpp"

namespace davit::weights {

struct PullOptions {
  std::string uri;
  fs::path destination;
  // Where files are kept for other pulls. Without one, only the destination keeps them.
  fs::path store;
  DownloadOptions download;
  // The most that an archive may unpack to, if the disk has that much.
  std::uint64_t room_to_unpack = std::numeric_limits<std::uint64_t>::max();
  // Counts where the source offers a choice. Whatever else the folder has of the same revision stays.
  WeightFilter weight_filter;
};

// Gives what the folder then holds. When the source cannot be reached, the listing of an earlier pull of the same URI
// is used.
Result<Listing> pull(const Source& source, PullOptions request);

// Whether `folder` holds files that are neither hidden nor those of a pull that has yet to end.
bool may_hold_model(const fs::path& folder);

// Whether `folder` has the listing's files. Those that another tool put there are known only by their names and sizes,
// and may lack the hidden ones, which `cp *` passes over.
bool has_copy_of(const Listing& listing, const fs::path& folder);

}  // namespace davit::weights
