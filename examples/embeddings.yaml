# An embedding model on llama.cpp, for POST /v1/embeddings. It needs no GPU.
apiVersion: inference.sagemaker.aws.amazon.com/v1
kind: InferenceEndpointConfig
metadata:
  name: embeddings
spec:
  modelName: embeddings
  loadBalancer: {healthCheckPath: /health}
  modelSourceConfig:
    modelSourceType: huggingface
    huggingFaceModel: {modelId: nomic-ai/nomic-embed-text-v1.5-GGUF}
    modelLocation: nomic-embed-text-v1.5.Q8_0.gguf
  worker:
    image: ghcr.io/ggml-org/llama.cpp:server
    command: [/app/llama-server]
    args: [--model, $(MODEL_PATH)/nomic-embed-text-v1.5.Q8_0.gguf, --embeddings, --pooling, mean, --host, $(POD_IP),
           --port, "8000"]
    modelInvocationPort: {containerPort: 8000}
    modelVolumeMount: {name: weights}
    resources: {}
