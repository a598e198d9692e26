# Davit's definition of llm-d's VariantAutoscaling. Its one rule across fields is repeated in src/api/autoscaling.cpp.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: variantautoscalings.llmd.ai
spec:
  group: llmd.ai
  scope: Namespaced
  names:
    kind: VariantAutoscaling
    listKind: VariantAutoscalingList
    plural: variantautoscalings
    singular: variantautoscaling
    shortNames: [va]
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources: {status: {}}
      additionalPrinterColumns:
        - {name: Target, type: string, jsonPath: .spec.scaleTargetRef.name}
        - {name: Model, type: string, jsonPath: .spec.modelID}
        - {name: Min, type: integer, jsonPath: .spec.minReplicas}
        - {name: Max, type: integer, jsonPath: .spec.maxReplicas}
        - {name: Optimized, type: string, jsonPath: .status.desiredOptimizedAlloc.numReplicas}
        - {name: MetricsReady, type: string, jsonPath: '.status.conditions[?(@.type=="MetricsAvailable")].status'}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
      schema:
        openAPIV3Schema:
          description: One way of running a model, which is sized together with the others in its namespace.
          type: object
          properties:
            apiVersion: &text {type: string}
            kind: *text
            metadata: {type: object}
            spec:
              type: object
              required: [scaleTargetRef, modelID, maxReplicas]
              x-kubernetes-validations:
                - rule: self.minReplicas <= self.maxReplicas
                  message: minReplicas is above maxReplicas
              properties:
                scaleTargetRef:
                  description: An object of this namespace that has a scale subresource.
                  type: object
                  required: [kind, name]
                  properties: {apiVersion: *text, kind: *text, name: *text}
                modelID:
                  description: What callers put in a request's "model". Variants that share it share the load.
                  type: string
                  minLength: 1
                minReplicas:
                  description: The model sleeps while it is idle if this is 0 for all its variants.
                  type: integer
                  format: int32
                  minimum: 0
                  default: 1
                maxReplicas: {type: integer, format: int32, minimum: 1, default: 2}
                variantCost:
                  description: The price of one replica, in any unit that the model's other variants use too.
                  type: string
                  pattern: ^\d+(\.\d+)?$
                  default: "10.0"
            status:
              type: object
              properties:
                actuation:
                  type: object
                  required: [applied]
                  properties:
                    applied: {description: Whether the target has been asked for that many replicas., type: boolean}
                desiredOptimizedAlloc:
                  type: object
                  properties:
                    numReplicas: {description: Absent until there is a decision., type: integer, format: int32, minimum: 0}
                    lastRunTime: {description: When that number was decided on., type: string, format: date-time}
                    accelerator: *text
                conditions:
                  type: array
                  x-kubernetes-list-type: map
                  x-kubernetes-list-map-keys: [type]
                  items:
                    type: object
                    required: [type, status]
                    properties:
                      {type: *text, status: *text, reason: *text, message: *text, lastTransitionTime: *text,
                       observedGeneration: {type: integer, format: int64}}
