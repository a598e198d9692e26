# A simulated engine that sleeps after ten idle seconds, wakes at a request, and grows with its load.
apiVersion: inference.sagemaker.aws.amazon.com/v1
kind: InferenceEndpointConfig
metadata:
  name: sleepy
spec:
  modelName: sleepy
  autoScalingSpec:
    minReplicaCount: 0
    maxReplicaCount: 4
    cooldownPeriod: 10
    initialCooldownPeriod: 10
  modelSourceConfig: {modelSourceType: kubernetesVolume}
  kubernetes:
    volumes: [{name: weights, emptyDir: {}}]
  worker:
    image: davit:0.1.0
    command: [davit, sim-engine, --host, $(POD_IP), --port, "8000"]
    modelInvocationPort: {containerPort: 8000}
    modelVolumeMount: {name: weights}
    resources: {}
