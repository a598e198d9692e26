# A Gateway with one route, which leads to the pool in pool.yaml. It needs a cluster with the Gateway API's CRDs.
apiVersion: gateway.networking.k8s.io/v1
kind: Gateway
metadata:
  name: inference
spec:
  gatewayClassName: davit
  listeners:
    - {name: http, protocol: HTTP, port: 80}
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata:
  name: engines
spec:
  parentRefs: [{name: inference}]
  rules:
    - backendRefs: [{group: inference.networking.k8s.io, kind: InferencePool, name: engines}]
