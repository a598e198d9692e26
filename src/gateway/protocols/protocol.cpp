#include "gateway/protocols/protocol.hpp"

#include "gateway/protocols/openai.hpp"
#include "gateway/protocols/sagemaker.hpp"

namespace davit::gateway {

const Protocol& protocol_of(Dialect dialect) {
  static const OpenAiProtocol openai;
  static const SageMakerProtocol invoke(Dialect::sagemaker_invoke);
  static const SageMakerProtocol stream(Dialect::sagemaker_stream);
  static const SageMakerProtocol control(Dialect::sagemaker_control);
  switch (dialect) {
    case Dialect::openai: return openai;
    case Dialect::sagemaker_invoke: return invoke;
    case Dialect::sagemaker_stream: return stream;
    case Dialect::sagemaker_control: return control;
  }
  std::unreachable();
}

}  // namespace davit::gateway
