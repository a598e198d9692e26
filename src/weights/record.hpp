// A listing written down, so that a model can be used again without asking its source.
#pragma once

#include <optional>

#include "base/files.hpp"
#include "weights/source.hpp"

namespace davit::weights {

struct Record {
  std::string uri;
  Listing listing;
};

// Empty if the file is absent or cannot be understood.
std::optional<Record> read_record(const fs::path& path);
Result<> write_record(const fs::path& path, const Record& record);

}  // namespace davit::weights
