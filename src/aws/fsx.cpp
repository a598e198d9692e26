#include "aws/fsx.hpp"

#include "aws/client.hpp"

namespace davit::aws {

Result<FileSystem> describe_file_system(const std::string& id, const std::stop_token& stop) {
  static const Client client("fsx");
  const Json answer =
      TRY(client.call("AWSSimbaAPIService_v20180301.DescribeFileSystems", {{"FileSystemIds", {id}}}, stop));
  const Json& found = find_item(list_at(answer, "FileSystems"), "FileSystemId", id);
  FileSystem system{text_at(found, "DNSName"), text_at(found, "LustreConfiguration.MountName")};
  if (system.dns_name.empty() || system.mount_name.empty()) {
    return fail(Code::not_found, "it is not a Lustre file system");
  }
  return system;
}

}  // namespace davit::aws
