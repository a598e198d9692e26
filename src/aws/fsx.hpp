// Where an FSx for Lustre file system is mounted from.
#pragma once

#include <stop_token>
#include <string>

#include "base/result.hpp"

namespace davit::aws {

struct FileSystem {
  std::string dns_name;
  std::string mount_name;
};

Result<FileSystem> describe_file_system(const std::string& id, const std::stop_token& stop);

}  // namespace davit::aws
