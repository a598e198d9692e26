# Davit's definition of the Gateway API Inference Extension's InferencePool, v1. The rules that Davit's own validation
# lacks a keyword for are repeated in src/api/pool.cpp.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: inferencepools.inference.networking.k8s.io
  annotations:
    api-approved.kubernetes.io: unapproved, an independent definition of the approved API
spec:
  group: inference.networking.k8s.io
  scope: Namespaced
  names:
    kind: InferencePool
    listKind: InferencePoolList
    plural: inferencepools
    singular: inferencepool
    shortNames: [infpool]
  versions:
    - name: v1
      served: true
      storage: true
      subresources: {status: {}}
      additionalPrinterColumns:
        - name: Pods
          type: string
          jsonPath: .status.parents[?(@.controllerName=="davit.dev/gateway")].conditions[?(@.type=="Ready")].message
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
      schema:
        openAPIV3Schema:
          description: Model servers that share their traffic.
          type: object
          required: [spec]
          properties:
            apiVersion: &text {type: string}
            kind: *text
            metadata: {type: object}
            spec:
              type: object
              required: [selector, targetPorts]
              properties:
                selector:
                  description: The pods of this namespace that have all these labels.
                  type: object
                  required: [matchLabels]
                  properties:
                    matchLabels:
                      type: object
                      minProperties: 1
                      maxProperties: 64
                      additionalProperties:
                        {type: string, maxLength: 63, pattern: "^([A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?)?$"}
                targetPorts:
                  description: Each port of each pod is a replica of its own, as with data-parallel ranks.
                  type: array
                  minItems: 1
                  maxItems: 8
                  x-kubernetes-list-type: atomic
                  x-kubernetes-validations:
                    - rule: self.all(a, self.filter(b, b.number == a.number).size() == 1)
                      message: a port is given twice
                  items: &port
                    type: object
                    required: [number]
                    properties:
                      number: {type: integer, format: int32, minimum: 1, maximum: 65535}
                appProtocol:
                  description: What another gateway speaks to the pods. Davit's own speaks HTTP/1.1.
                  type: string
                  enum: [http, kubernetes.io/h2c]
                  default: http
                endpointPickerRef:
                  description: Whom another gateway asks for a replica. Davit's own needs none.
                  type: object
                  required: [name]
                  x-kubernetes-validations:
                    - rule: has(self.port) || self.kind != 'Service'
                      message: a Service needs a port
                  properties:
                    group: {type: string, maxLength: 253, default: ""}
                    kind: {type: string, minLength: 1, maxLength: 63, default: Service}
                    name: &name {type: string, minLength: 1, maxLength: 253}
                    port: *port
                    failureMode:
                      description: Whether that gateway chooses for itself, or refuses requests, while the picker is down.
                      type: string
                      enum: [FailOpen, FailClose]
                      default: FailClose
            status:
              type: object
              properties:
                parents:
                  description: An entry from each gateway that uses the pool.
                  type: array
                  maxItems: 32
                  x-kubernetes-list-type: atomic
                  items:
                    type: object
                    required: [parentRef]
                    properties:
                      controllerName: *name
                      parentRef:
                        type: object
                        required: [name]
                        properties:
                          group: {type: string, default: gateway.networking.k8s.io}
                          kind: {type: string, default: Gateway}
                          name: *name
                          namespace: *text
                      conditions:
                        type: array
                        maxItems: 8
                        x-kubernetes-list-type: map
                        x-kubernetes-list-map-keys: [type]
                        items:
                          type: object
                          required: [type, status]
                          properties:
                            {type: *text, status: *text, reason: *text, message: *text, lastTransitionTime: *text,
                             observedGeneration: {type: integer, format: int64}}
