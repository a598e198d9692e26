# An 8B model on vLLM with one replica that reads prompts and two that write answers, each on a GPU of 24 GB.
apiVersion: inference.sagemaker.aws.amazon.com/v1
kind: InferenceEndpointConfig
metadata:
  name: qwen-split
spec:
  modelName: qwen-split
  modelSourceConfig:
    modelSourceType: huggingface
    huggingFaceModel:
      modelId: Qwen/Qwen3-8B
  intelligentRoutingSpec:
    enabled: true
  loadBalancer:
    healthCheckPath: /health
  worker:
    image: vllm/vllm-openai:v0.36.0
    command: [vllm, serve]
    args: [$(MODEL_PATH), --served-model-name, qwen-split, --host, $(POD_IP), --port, "8000", --max-model-len, "16384",
           --enable-prompt-tokens-details]
    modelInvocationPort:
      containerPort: 8000
    modelVolumeMount:
      name: weights
    resources:
      limits:
        nvidia.com/gpu: 1
  pdSpec:
    prefillSpec:
      replicas: 1
      args: [--max-num-batched-tokens, "16384"]
    decodingSpec:
      replicas: 2
