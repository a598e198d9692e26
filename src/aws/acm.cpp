#include "aws/acm.hpp"

#include "base/encoding.hpp"

namespace davit::aws {
namespace {

Result<Json> call(std::string_view operation, const std::string& arn, const std::stop_token& stop,
                  Json input = Json::object()) {
  static const Client client("acm");
  input["CertificateArn"] = arn;
  return client.call(fmt::format("CertificateManager.{}", operation), input, stop, std::string(split(arn, ':').at(3)));
}

std::string chain_in(const Json& answer) {
  return http::certificates_in(text_at(answer, "Certificate") + '\n' + text_at(answer, "CertificateChain"));
}

}  // namespace

Result<std::string> get_certificate(const std::string& arn, const std::stop_token& stop) {
  const Json described = TRY(call("DescribeCertificate", arn, stop));
  if (const std::string& status = text_at(described, "Certificate.Status"); status != "ISSUED" && status != "EXPIRED") {
    return fail(Code::invalid, "its status in ACM is {}, not ISSUED", status);
  }
  return chain_in(TRY(call("GetCertificate", arn, stop)));
}

Result<http::Identity> export_certificate(const std::string& arn, const std::stop_token& stop) {
  const std::string password = to_hex(random_bytes(24));
  const Json answer = TRY(call("ExportCertificate", arn, stop, {{"Passphrase", to_base64(password)}}));
  std::string key = TRY(http::decrypt_key(text_at(answer, "PrivateKey"), password));
  return http::Identity{chain_in(answer), std::move(key)};
}

}  // namespace davit::aws
