# Davit's definition of InferenceObjective.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: inferenceobjectives.inference.networking.x-k8s.io
spec:
  group: inference.networking.x-k8s.io
  scope: Namespaced
  names: {kind: InferenceObjective, plural: inferenceobjectives, singular: inferenceobjective}
  versions:
    - name: v1alpha2
      served: true
      storage: true
      subresources: {status: {}}
      additionalPrinterColumns:
        - {name: Pool, type: string, jsonPath: .spec.poolRef.name}
        - {name: Priority, type: integer, jsonPath: .spec.priority}
        - {name: Accepted, type: string, jsonPath: '.status.conditions[?(@.type=="Accepted")].status'}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
      schema:
        openAPIV3Schema:
          description: A priority for the requests that give this object's name in x-llm-d-inference-objective.
          type: object
          required: [spec]
          properties:
            apiVersion: &text {type: string}
            kind: *text
            metadata: {type: object}
            status: {type: object, x-kubernetes-preserve-unknown-fields: true}
            spec:
              type: object
              required: [poolRef]
              properties:
                poolRef:
                  type: object
                  required: [name]
                  properties:
                    group: {type: string, default: inference.networking.k8s.io}
                    kind: {type: string, default: InferencePool}
                    name: &name {type: string, minLength: 1}
                priority:
                  description: Higher goes first when requests must wait. Below zero, they may be shed.
                  type: integer
