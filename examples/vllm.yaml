# An 8B model on vLLM, with a GPU of 24 GB for each replica and a limit on the requests that each takes at once.
apiVersion: inference.sagemaker.aws.amazon.com/v1
kind: InferenceEndpointConfig
metadata:
  name: qwen
spec:
  modelName: qwen
  replicas: 1
  invocationEndpoint: v1/chat/completions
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
    args: [$(MODEL_PATH), --served-model-name, qwen, --host, $(POD_IP), --port, "8000", --max-model-len, "16384",
           --enable-prompt-tokens-details]
    modelInvocationPort:
      containerPort: 8000
    modelVolumeMount:
      name: weights
    resources:
      limits:
        nvidia.com/gpu: 1
    requestLimits:
      maxConcurrentRequests: 64
      maxQueueSize: 64
