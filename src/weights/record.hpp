// A listing written down, so that a model can be used again without asking its source.
#pragma once

#include <optional>

#include "base/files.hpp"
#include "weights/source.hpp"

namespace davit::weights {

// In a model's folder. It is written last, so a folder that has it is complete.
inline constexpr std::string_view record_name = ".davit-model.json";

struct Record {
  std::string uri;
  Listing listing;
};

// Empty if it cannot be understood.
std::optional<Record> parse_record(std::string_view text);
std::string format_record(const Record& record);

std::optional<Record> read_record(const fs::path& path);
// What cannot be read would otherwise be taken for missing, and then replaced or pruned.
Result<> refuse_if_newer(const fs::path& record);
Result<> write_record(const fs::path& path, const Record& record);

// The record of a model's folder, if every file that it lists is there and unchanged.
std::optional<Record> read_if_whole(const fs::path& folder);

}  // namespace davit::weights
