#include "weights/choice.hpp"

#include <gmock/gmock.h>

namespace davit::weights {
namespace {

using testing::ElementsAre;

// A name that begins with a minus is expected to be left out.
void expect_choice(std::string_view names, const Strings& command_line = {}) {
  Listing listing;
  Strings expected;
  for (std::string_view name : split(names, ' ')) {
    if (name.starts_with('-')) expected.emplace_back(name = name.substr(1));
    listing.files.push_back({.path = std::string(name), .size = 1});
  }
  Strings left_out;
  for (const File& file : choose_weights(listing, filter_for(command_line, "/opt/ml/model")).left_out) {
    left_out.push_back(file.path);
  }
  EXPECT_EQ(left_out, expected) << join(command_line, " ");
}

TEST(ChooseWeights, PrefersSafetensorsAndKeepsWhatGoesWithThem) {
  expect_choice(
      "config.json model.safetensors tokenizer.model modeling.py chat_template.jinja sparse_linear.pt vocoder.onnx "
      "params.json lora/adapter_model.bin -pytorch_model-00001-of-00001.bin -pytorch_model.bin.index.json -tf_model.h5 "
      "-flax_model.msgpack -rust_model.ot -model.onnx -onnx/config.json -openvino/openvino_model.bin -64.tflite "
      "-original/consolidated.00.pth -original/model.safetensors -metal/model.bin -training_args.bin -m-Q8_0.gguf "
      "-checkpoint-500/model.safetensors");
}

TEST(ChooseWeights, GivesEachModuleWeightsOfItsOwn) {
  expect_choice(
      "config.json modules.json model.safetensors -pytorch_model.bin 1_Pooling/config.json 2_Dense/pytorch_model.bin "
      "3_Dense/model.safetensors -3_Dense/pytorch_model.bin 4_Head/model.onnx");
  expect_choice("model_index.json unet/diffusion_pytorch_model.safetensors -unet/diffusion_pytorch_model.bin");
}

TEST(ChooseWeights, NeverLeavesAModelWithoutWeights) {
  expect_choice("config.json pytorch_model.bin value_head.safetensors -onnx/model.onnx");
  expect_choice("config.json pytorch_model.bin -model-00001-of-00002.safetensors -model.safetensors.index.json");
  expect_choice("config.json onnx/model.onnx onnx/model_q4.onnx");
  expect_choice("config.json tf_model.h5 flax_model.msgpack");
  expect_choice("params.json consolidated.00.pth");
  expect_choice("config.json gptq-4bit.safetensors original/model.safetensors");
  expect_choice("config.json model.safetensors 2_Dense/pytorch_model.bin", {"vllm", "--load-format", "pt"});
}

TEST(ChooseWeights, TakesOneOfMistralsTwoLayouts) {
  const char* shards =
      "config.json tokenizer.json tekken.json model.safetensors -consolidated.safetensors -params.json";
  const char* own = "config.json tokenizer.json tekken.json -model.safetensors consolidated.safetensors params.json";
  expect_choice(shards);
  expect_choice(shards, {"vllm", "serve", "/opt/ml/model", "--load-format", "safetensors"});
  expect_choice(own, {"vllm", "serve", "$(MODEL_PATH)", "--load_format=mistral"});
  expect_choice(own, {"sh", "-c", "vllm serve $MODEL_PATH \\\n --config-format 'mistral'"});
  expect_choice(own, {"OPTION_LOAD_FORMAT=mistral"});
  expect_choice("config.json tekken.json -model.safetensors consolidated.safetensors params.json");
  expect_choice("config.json tekken.json model.safetensors -consolidated.safetensors -params.json",
                {"vllm", "--config-format", "hf"});
  expect_choice("tekken.json consolidated.safetensors params.json");
}

TEST(ChooseWeights, TakesOneQuantisationOfEachGgufModel) {
  expect_choice(
      "README.md -m-F16.gguf -m-IQ2_XS.gguf m-Q4_K_M.gguf -m-UD-Q4_K_XL.gguf mmproj-F16.gguf -mmproj-F32.gguf");
  expect_choice("-m.f16.gguf Q8_0/m.Q8_0-00001-of-00002.gguf Q8_0/m.Q8_0-00002-of-00002.gguf");
  expect_choice("encoder.gguf decoder.gguf");
}

TEST(ChooseWeights, TakesTheGgufThatTheEngineIsGiven) {
  const char* names =
      "-model.safetensors -m-Q4_K_M.gguf m-Q8_0-00001-of-00002.gguf m-Q8_0-00002-of-00002.gguf mmproj.gguf";
  expect_choice(names, {"llama-server", "-m", "$(MODEL_PATH)/m-Q8_0-00001-of-00002.gguf"});
  expect_choice(names, {"sh", "-c", "exec engine -m \"$MODEL_PATH\"/m-Q8_0-00001-of-00002.gguf"});
  expect_choice(names, {"FILE=m-Q8_0-00001-of-00002.gguf"});
  expect_choice("-model.safetensors m-Q4_K_M.gguf m-Q8_0.gguf", {"llama-server", "-m", "${MODEL_PATH}/m-$(KIND).gguf"});
  expect_choice("model.safetensors m-Q4_K_M.gguf m-Q8_0.gguf", {"llama-server", "--models-dir", "/opt/ml/model"});
  expect_choice("model.safetensors -pytorch_model.bin", {"llama-server", "-m", "/opt/ml/model/converted.gguf"});
}

TEST(NeedsOf, AsksForNothingSpecialUnlessTheCommandLineDoes) {
  const auto flags = [](const Strings& words) { return filter_for(words, "/opt/ml/model/").flags(); };
  EXPECT_THAT(flags({"vllm", "serve", "/opt/ml/model/", "--load-format", "auto"}), ElementsAre());
  EXPECT_THAT(flags({"vllm", "--load-format", "tensorizer"}), ElementsAre("--all-files"));
  EXPECT_THAT(flags({"vllm", "--tokenizer-mode", "mistral"}), ElementsAre("--format=auto", "--format=mistral"));
  EXPECT_THAT(flags({"--model=/opt/ml/model/original"}), ElementsAre("--include=original"));
  EXPECT_THAT(flags({"openvino/model_server"}), ElementsAre("--format=auto", "--format=openvino"));
}

}  // namespace
}  // namespace davit::weights
