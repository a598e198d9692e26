# An InferencePool over simulated engines of both roles. Prompts of 100 tokens or more for the model "sim" are split.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: prefill
spec:
  selector:
    matchLabels: {app: split, llm-d.ai/role: prefill}
  template:
    metadata:
      labels: {app: split, llm-d.ai/role: prefill}
    spec:
      containers:
        - name: engine
          image: davit:0.1.0
          command: [davit, sim-engine, --host, $(POD_IP), --port, "8000"]
          args: [--kv-transfer-config, '{"kv_connector": "NixlConnector", "kv_role": "kv_producer"}']
          env:
            - name: POD_IP
              valueFrom: {fieldRef: {fieldPath: status.podIP}}
            - name: VLLM_NIXL_SIDE_CHANNEL_HOST
              valueFrom: {fieldRef: {fieldPath: status.podIP}}
          readinessProbe:
            httpGet: {path: /health, port: 8000}
            periodSeconds: 1
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: decode
spec:
  selector:
    matchLabels: {app: split, llm-d.ai/role: decode}
  template:
    metadata:
      labels: {app: split, llm-d.ai/role: decode}
    spec:
      containers:
        - name: engine
          image: davit:0.1.0
          command: [davit, sim-engine, --host, $(POD_IP), --port, "8000"]
          args: [--kv-transfer-config, '{"kv_connector": "NixlConnector", "kv_role": "kv_consumer"}']
          env:
            - name: POD_IP
              valueFrom: {fieldRef: {fieldPath: status.podIP}}
            - name: VLLM_NIXL_SIDE_CHANNEL_HOST
              valueFrom: {fieldRef: {fieldPath: status.podIP}}
          readinessProbe:
            httpGet: {path: /health, port: 8000}
            periodSeconds: 1
---
apiVersion: inference.networking.k8s.io/v1
kind: InferencePool
metadata:
  name: split
  annotations:
    davit.dev/routing-threshold: "100"
spec:
  selector:
    matchLabels: {app: split}
  targetPorts:
    - number: 8000
