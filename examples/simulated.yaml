# Davit's stand-in engine, for trying routing and rollouts with no model and no download. It answers "1 2 3".
apiVersion: inference.sagemaker.aws.amazon.com/v1
kind: InferenceEndpointConfig
metadata:
  name: sim
spec:
  modelName: sim
  replicas: 2
  modelSourceConfig:
    modelSourceType: kubernetesVolume
  kubernetes:
    volumes:
      - {name: weights, emptyDir: {}}
  worker:
    image: davit:0.1.0
    command: [davit, sim-engine]
    args: [--host, $(POD_IP), --port, "8000"]
    modelInvocationPort:
      containerPort: 8000
    modelVolumeMount:
      name: weights
    resources: {}
