# Two replicas of a small chat model on llama.cpp, from its publisher's own GGUF. It needs no GPU.
# `davit up` runs the command on this machine; a cluster runs it in the image.
apiVersion: inference.sagemaker.aws.amazon.com/v1
kind: InferenceEndpointConfig
metadata:
  name: chat
spec:
  modelName: chat
  replicas: 2
  modelSourceConfig:
    modelSourceType: huggingface
    huggingFaceModel:
      modelId: HuggingFaceTB/SmolLM2-360M-Instruct-GGUF
    modelLocation: smollm2-360m-instruct-q8_0.gguf
  intelligentRoutingSpec:
    enabled: true
  loadBalancer:
    healthCheckPath: /health
  worker:
    image: ghcr.io/ggml-org/llama.cpp:server
    command: [/app/llama-server]
    args: [--model, $(MODEL_PATH)/smollm2-360m-instruct-q8_0.gguf, --alias, chat, --host, $(POD_IP), --port, "8000",
           --ctx-size, "4096", --metrics]
    modelInvocationPort:
      containerPort: 8000
    modelVolumeMount:
      name: weights
    resources: {}
