# Davit's definition of KServe's LocalModelNode.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: localmodelnodes.serving.kserve.io
spec:
  group: serving.kserve.io
  scope: Cluster
  names:
    kind: LocalModelNode
    listKind: LocalModelNodeList
    plural: localmodelnodes
    singular: localmodelnode
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources: {status: {}}
      additionalPrinterColumns:
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
      schema:
        openAPIV3Schema:
          description: What the node of this name should hold, which the operator writes, and what its agent reports.
          type: object
          properties:
            apiVersion: &text {type: string}
            kind: *text
            metadata: {type: object}
            spec:
              type: object
              required: [localModels]
              properties:
                localModels:
                  type: array
                  items:
                    type: object
                    required: [modelName, sourceModelUri]
                    properties:
                      modelName: *text
                      namespace: *text
                      sourceModelUri: *text
                      nodeGroup: *text
                      serviceAccountName: *text
                      storage:
                        type: object
                        properties: {key: *text, parameters: {type: object, additionalProperties: *text}}
            status:
              type: object
              properties:
                modelStatus:
                  description: By the cache's NAME or NAMESPACE/NAME.
                  type: object
                  additionalProperties:
                    type: string
                    enum: ["", ModelDownloadPending, ModelDownloading, ModelDownloaded, ModelDownloadError]
