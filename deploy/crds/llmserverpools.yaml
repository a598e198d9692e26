# Davit's definition of InferencePool in the experimental group. Its one schema holds the fields of the first form and of
# both released alphas. Upstream has had two plurals for this group and kind, of which a cluster can serve only one:
# the files for both differ only in that name. The rules under x-kubernetes-validations are repeated in src/api/pool.cpp.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: llmserverpools.inference.networking.x-k8s.io
spec:
  group: inference.networking.x-k8s.io
  scope: Namespaced
  names:
    kind: InferencePool
    listKind: InferencePoolList
    plural: llmserverpools
    singular: llmserverpool
    shortNames: [xinfpool]
  versions:
    - &v1alpha1
      name: v1alpha1
      served: true
      storage: true
      subresources: {status: {}}
      additionalPrinterColumns:
        - {name: Pods, type: string, jsonPath: '.status.conditions[?(@.type=="Ready")].message'}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
      schema:
        openAPIV3Schema:
          description: Model servers that share their traffic.
          type: object
          properties:
            apiVersion: &text {type: string}
            kind: *text
            metadata: {type: object}
            spec:
              type: object
              x-kubernetes-validations:
                - rule: >-
                    !(has(self.selector) || has(self.targetPortNumber)) ||
                    !(has(self.modelServerSelector) || has(self.targetPort))
                  message: give modelServerSelector and targetPort, or selector and targetPortNumber, and no mix of them
                - rule: has(self.selector) == has(self.targetPortNumber)
                  message: selector and targetPortNumber go together
              properties:
                modelServerSelector:
                  description: >-
                    The labels of the pods, which are in this namespace and in no other pool. A Service is made with the
                    same selector. An empty one selects nothing.
                  type: object
                  # Server-side apply makes null of a map whose last key it removes.
                  nullable: true
                  additionalProperties: *text
                targetPort:
                  description: Where the pods listen. Without it, each pod's first port is used, or else 8000.
                  type: integer
                  format: int32
                selector:
                  description: The released name of modelServerSelector. No Service is made for it.
                  type: object
                  additionalProperties:
                    {type: string, maxLength: 63, pattern: "^([A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?)?$"}
                targetPortNumber: &port {type: integer, format: int32, minimum: 1, maximum: 65535}
                extensionRef:
                  description: Whom another gateway asks for a replica. Davit's own needs none.
                  type: object
                  required: [name]
                  properties:
                    group: {type: string, default: ""}
                    kind: {type: string, default: Service}
                    name: {type: string, minLength: 1, maxLength: 253}
                    # The first is v1alpha1's name, and the second v1alpha2's.
                    targetPortNumber: *port
                    portNumber: *port
                    failureMode: {type: string, enum: [FailOpen, FailClose], default: FailClose}
            status:
              type: object
              properties:
                conditions: &conditions
                  type: array
                  items:
                    type: object
                    required: [type, status]
                    properties:
                      {type: *text, status: *text, reason: *text, message: *text, lastTransitionTime: *text,
                       observedGeneration: {type: integer, format: int64}}
                parent:
                  description: An entry from each gateway that uses the pool.
                  type: array
                  maxItems: 32
                  items:
                    type: object
                    required: [parentRef]
                    properties:
                      conditions: *conditions
                      parentRef:
                        type: object
                        properties: {apiVersion: *text, group: *text, kind: *text, name: *text, namespace: *text}
    - {<<: *v1alpha1, name: v1alpha2, storage: false}
