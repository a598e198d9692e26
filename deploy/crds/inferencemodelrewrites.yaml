# Davit's definition of InferenceModelRewrite.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: inferencemodelrewrites.inference.networking.x-k8s.io
spec:
  group: inference.networking.x-k8s.io
  scope: Namespaced
  names: {kind: InferenceModelRewrite, plural: inferencemodelrewrites, singular: inferencemodelrewrite}
  versions:
    - name: v1alpha2
      served: true
      storage: true
      subresources: {status: {}}
      additionalPrinterColumns:
        - {name: Pool, type: string, jsonPath: .spec.poolRef.name}
        - {name: Accepted, type: string, jsonPath: '.status.conditions[?(@.type=="Accepted")].status'}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
      schema:
        openAPIV3Schema:
          description: Other names for a pool's models, and splits of traffic between them.
          type: object
          required: [spec]
          properties:
            apiVersion: &text {type: string}
            kind: *text
            metadata: {type: object}
            status: {type: object, x-kubernetes-preserve-unknown-fields: true}
            spec:
              type: object
              required: [poolRef, rules]
              properties:
                poolRef:
                  type: object
                  required: [name]
                  properties:
                    group: {type: string, default: inference.networking.k8s.io}
                    kind: {type: string, default: InferencePool}
                    name: &name {type: string, minLength: 1}
                rules:
                  type: array
                  items:
                    type: object
                    properties:
                      matches:
                        description: The names that callers send. With none, the rule takes what no other names.
                        type: array
                        items:
                          type: object
                          required: [model]
                          properties:
                            model:
                              type: object
                              required: [value]
                              properties: {type: {type: string, enum: [Exact], default: Exact}, value: *name}
                      targets:
                        description: The names that the engines are sent, each in proportion to its weight, or to 1.
                        type: array
                        minItems: 1
                        items:
                          type: object
                          required: [modelRewrite]
                          properties:
                            modelRewrite: *text
                            weight: {type: integer, format: int32, minimum: 1, maximum: 1000000}
