// Makes a folder hold a model. No file appears in it before all have been fetched and checked, and a new folder
// appears whole, by one rename.
#pragma once

#include "weights/download.hpp"

namespace davit::weights {

// Written last, so a folder that has it is complete.
inline constexpr std::string_view record_name = ".davit-model.json";

struct Pull {
  std::string uri;
  fs::path destination;
  // Where files are kept for other pulls. Without one, only the destination keeps them.
  fs::path store;
  OnProgress on_progress;
};

// When the source cannot be reached, the listing of an earlier pull of the same URI is used.
Result<Listing> pull(const Source& source, const Pull& request);

}  // namespace davit::weights
