#include "gateway/protocols/protocol.hpp"

#include "gateway/protocols/openai.hpp"
#include "gateway/protocols/sagemaker.hpp"

namespace davit::gateway {

const Protocol& protocol_of(Dialect dialect) {
  static const OpenAiProtocol openai;
  static const SageMakerProtocol invoke(Dialect::invoke);
  static const SageMakerProtocol stream(Dialect::stream);
  static const SageMakerProtocol control(Dialect::control);
  switch (dialect) {
    case Dialect::openai: return openai;
    case Dialect::invoke: return invoke;
    case Dialect::stream: return stream;
    case Dialect::control: return control;
  }
  std::unreachable();
}

}  // namespace davit::gateway
