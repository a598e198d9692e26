#include "aws/fsx.hpp"

#include "aws/client.hpp"

namespace davit::aws {

Result<FileSystem> describe_file_system(const std::string& id, const std::stop_token& stop) {
  static const Client client("fsx");
  const http::Request request{.method = "POST",
                              .url = client.settings().endpoint("fsx") + '/',
                              .headers = {{"Content-Type", "application/x-amz-json-1.1"},
                                          {"X-Amz-Target", "AWSSimbaAPIService_v20180301.DescribeFileSystems"}},
                              .body = to_text({{"FileSystemIds", {id}}}),
                              .stop = stop};
  const Json answer = TRY(parse_json(TRY(client.send(request)).body));
  const Json& found = find_item(list_at(answer, "FileSystems"), "FileSystemId", id);
  FileSystem system{text_at(found, "DNSName"), text_at(found, "LustreConfiguration.MountName")};
  if (system.dns_name.empty() || system.mount_name.empty()) {
    return fail(Code::not_found, "it is not a Lustre file system");
  }
  return system;
}

}  // namespace davit::aws
