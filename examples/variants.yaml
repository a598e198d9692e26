# One model on two kinds of hardware, here both simulated. Davit keeps the cheapest mix that carries the load.
apiVersion: inference.sagemaker.aws.amazon.com/v1
kind: InferenceEndpointConfig
metadata:
  name: cheap
spec:
  modelName: mixed
  modelSourceConfig: {modelSourceType: kubernetesVolume}
  kubernetes:
    volumes: [{name: weights, emptyDir: {}}]
  worker:
    image: davit:0.1.0
    command: [davit, sim-engine, --host, $(POD_IP), --port, "8000"]
    modelInvocationPort: {containerPort: 8000}
    modelVolumeMount: {name: weights}
    resources: {}
---
apiVersion: inference.sagemaker.aws.amazon.com/v1
kind: InferenceEndpointConfig
metadata:
  name: dear
spec:
  modelName: mixed
  replicas: 0
  modelSourceConfig: {modelSourceType: kubernetesVolume}
  kubernetes:
    volumes: [{name: weights, emptyDir: {}}]
  worker:
    image: davit:0.1.0
    command: [davit, sim-engine, --host, $(POD_IP), --port, "8000"]
    modelInvocationPort: {containerPort: 8000}
    modelVolumeMount: {name: weights}
    resources: {}
---
apiVersion: llmd.ai/v1alpha1
kind: VariantAutoscaling
metadata:
  name: cheap
spec:
  scaleTargetRef: {kind: Deployment, name: cheap}
  modelID: mixed
  variantCost: "1.2"
  minReplicas: 1
  maxReplicas: 4
---
apiVersion: llmd.ai/v1alpha1
kind: VariantAutoscaling
metadata:
  name: dear
spec:
  scaleTargetRef: {kind: Deployment, name: dear}
  modelID: mixed
  variantCost: "4.0"
  minReplicas: 0
  maxReplicas: 4
