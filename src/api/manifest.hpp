// Reads the files given with -f, and reports every mistake in them by file, line and field.
#pragma once

#include <string>
#include <vector>

#include "api/kinds.hpp"

namespace davit::api {

inline constexpr size_t max_manifest_bytes = size_t{16} << 20;
inline constexpr size_t max_objects_in_file = 10'000;

struct Manifest {
  const Kind* kind = nullptr;
  // As written, without defaults, and without the fields that a server adds to what it exports.
  Json object;
  // "FILE:LINE:COLUMN"
  std::string origin;
};

// A path may be a file, a folder of .yaml, .yml and .json files, or "-" for standard input. When anything is wrong,
// the error holds one line for each mistake.
Result<std::vector<Manifest>> read_manifests(const Strings& paths);
Result<std::vector<Manifest>> parse_manifests(std::string_view text, std::string_view file_name);

}  // namespace davit::api
