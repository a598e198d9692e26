# An InferencePool over any Deployment, here of simulated engines, with another name for its model and a priority.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: engines
spec:
  replicas: 2
  selector:
    matchLabels: {app: engines}
  template:
    metadata:
      labels: {app: engines}
    spec:
      containers:
        - name: engine
          image: davit:0.1.0
          command: [davit, sim-engine, --host, $(POD_IP), --port, "8000"]
          env:
            - name: POD_IP
              valueFrom: {fieldRef: {fieldPath: status.podIP}}
          readinessProbe:
            httpGet: {path: /health, port: 8000}
            periodSeconds: 1
---
apiVersion: inference.networking.k8s.io/v1
kind: InferencePool
metadata:
  name: engines
spec:
  selector:
    matchLabels: {app: engines}
  targetPorts:
    - number: 8000
---
apiVersion: inference.networking.x-k8s.io/v1alpha2
kind: InferenceModelRewrite
metadata:
  name: chat
spec:
  poolRef: {name: engines}
  rules:
    - matches: [{model: {value: chat}}]
      targets: [{modelRewrite: sim}]
---
apiVersion: inference.networking.x-k8s.io/v1alpha2
kind: InferenceObjective
metadata:
  name: interactive
spec:
  poolRef: {name: engines}
  priority: 10
