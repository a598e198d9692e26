# A 405B model on vLLM, where each replica takes two nodes of eight 80 GB GPUs. Davit adds the flags that join them.
apiVersion: inference.sagemaker.aws.amazon.com/v1
kind: InferenceEndpointConfig
metadata:
  name: llama-405b
  annotations:
    davit.dev/nodes-per-replica: "2"
spec:
  modelName: llama-405b
  maxDeployTimeInSeconds: 7200
  modelSourceConfig:
    modelSourceType: huggingface
    huggingFaceModel:
      modelId: meta-llama/Llama-3.1-405B-Instruct
      tokenSecretRef: {name: hub-token, key: token}
  # A group that restarts is made of new pods, which would otherwise download the weights again.
  modelCacheConfig:
    weightsCache:
      enabled: true
  loadBalancer:
    healthCheckPath: /health
  worker:
    image: vllm/vllm-openai:v0.36.0
    command: [vllm, serve]
    args: [$(MODEL_PATH), --served-model-name, llama-405b, --host, $(POD_IP), --port, "8000", --max-model-len, "32768"]
    modelInvocationPort:
      containerPort: 8000
    modelVolumeMount:
      name: weights
    resources:
      limits:
        nvidia.com/gpu: 8
