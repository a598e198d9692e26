# Davit's definition of InferenceModel, which the alpha pools' manifests use.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: inferencemodels.inference.networking.x-k8s.io
spec:
  group: inference.networking.x-k8s.io
  scope: Namespaced
  names: {kind: InferenceModel, plural: inferencemodels, singular: inferencemodel}
  versions:
    - &first
      name: v1alpha2
      served: true
      storage: true
      subresources: {status: {}}
      additionalPrinterColumns:
        - {name: Pool, type: string, jsonPath: .spec.poolRef.name}
        - {name: Model, type: string, jsonPath: .spec.modelName}
        - {name: Accepted, type: string, jsonPath: '.status.conditions[?(@.type=="Accepted")].status'}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
      schema:
        openAPIV3Schema:
          description: A name for one or more of a pool's models, and a priority for the requests that use it.
          type: object
          required: [spec]
          properties:
            apiVersion: &text {type: string}
            kind: *text
            metadata: {type: object}
            status: {type: object, x-kubernetes-preserve-unknown-fields: true}
            spec:
              type: object
              required: [poolRef, modelName]
              properties:
                poolRef:
                  type: object
                  required: [name]
                  properties:
                    group: {type: string, default: inference.networking.x-k8s.io}
                    kind: {type: string, default: InferencePool}
                    name: &name {type: string, minLength: 1}
                modelName: *name
                criticality:
                  description: Critical has the priority 1, Sheddable -1, and the others 0.
                  type: string
                  enum: [Critical, Standard, Default, Sheddable]
                targetModels:
                  description: The names that the engines are sent, each in proportion to its weight, or to 1.
                  type: array
                  maxItems: 10
                  items:
                    type: object
                    required: [name]
                    properties: {name: *name, weight: {type: integer, format: int32, minimum: 0, maximum: 1000000}}
    - {<<: *first, name: v1alpha1, storage: false}
