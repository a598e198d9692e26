# An 8B model on SGLang, with a GPU of 24 GB for each replica. SGLang has metrics only when it is asked for them.
apiVersion: inference.sagemaker.aws.amazon.com/v1
kind: InferenceEndpointConfig
metadata:
  name: qwen-sglang
spec:
  modelName: qwen-sglang
  modelSourceConfig:
    modelSourceType: huggingface
    huggingFaceModel:
      modelId: Qwen/Qwen3-8B
  intelligentRoutingSpec:
    enabled: true
  loadBalancer:
    healthCheckPath: /health
  worker:
    image: lmsysorg/sglang:v1.0.1
    command: [sglang, serve]
    args: [--model-path, $(MODEL_PATH), --served-model-name, qwen-sglang, --host, $(POD_IP), --port, "8000",
           --context-length, "16384", --enable-metrics, --enable-cache-report]
    environmentVariables:
      # Otherwise every readiness probe generates a token.
      - {name: SGLANG_ENABLE_HEALTH_ENDPOINT_GENERATION, value: "false"}
    modelInvocationPort:
      containerPort: 8000
    modelVolumeMount:
      name: weights
    resources:
      limits:
        nvidia.com/gpu: 1
