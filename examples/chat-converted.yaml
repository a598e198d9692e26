# The same service as chat.yaml, from a model that is published only as safetensors. An init container converts the
# weights for llama.cpp; scripts/demo puts that program, tools/convert_to_gguf.py, on PATH.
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
      modelId: HuggingFaceTB/SmolLM2-135M-Instruct
    modelLocation: "@(config.json|tokenizer*.json|model.safetensors)"
  intelligentRoutingSpec:
    enabled: true
  loadBalancer:
    healthCheckPath: /health
  kubernetes:
    initContainers:
      - name: convert
        image: convert-to-gguf
        command: [convert-to-gguf, /weights, /weights/model.gguf]
        volumeMounts:
          - {name: weights, mountPath: /weights}
  worker:
    image: ghcr.io/ggml-org/llama.cpp:server
    command: [/app/llama-server]
    args: [--model, $(MODEL_PATH)/model.gguf, --alias, chat, --host, $(POD_IP), --port, "8000", --ctx-size, "4096",
           --metrics]
    modelInvocationPort:
      containerPort: 8000
    modelVolumeMount:
      name: weights
    resources: {}
