// Reads the files given with -f, and reports every mistake in them by file, line and field.
#pragma once

#include <functional>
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
  // The same for one of its fields. Only a manifest that was read from a file has it.
  std::function<std::string(std::string_view path)> origin_of;
};

struct Manifests {
  std::vector<Manifest> objects;
  // A line for each object of a kind that is not Davit's, which begins with its origin.
  Strings skipped;
};

// A path may be a file, a folder of .yaml, .yml and .json files, or "-" for standard input. When anything is wrong,
// the error holds one line for each mistake.
Result<Manifests> read_manifests(const Strings& paths);
Result<Manifests> parse_manifests(std::string_view text, std::string_view file_name);

}  // namespace davit::api
