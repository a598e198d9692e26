# Davit's definition of KServe's LocalModelCache. Its one rule is repeated in src/api/validation.cpp.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: localmodelcaches.serving.kserve.io
spec:
  group: serving.kserve.io
  scope: Cluster
  names:
    kind: LocalModelCache
    listKind: LocalModelCacheList
    plural: localmodelcaches
    singular: localmodelcache
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources: {status: {}}
      additionalPrinterColumns:
        - {name: Source, type: string, jsonPath: .spec.sourceModelUri}
        - {name: Available, type: integer, jsonPath: .status.copies.available}
        - {name: Total, type: integer, jsonPath: .status.copies.total}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
        - {name: Progress, type: string, jsonPath: '.metadata.annotations.davit\.dev/progress'}
      schema:
        openAPIV3Schema:
          description: A model that is kept on nodes, for every namespace to use.
          type: object
          properties:
            apiVersion: &text {type: string}
            kind: *text
            metadata: {type: object}
            spec:
              type: object
              required: [sourceModelUri, modelSize, nodeGroups]
              properties:
                sourceModelUri:
                  description: An hf://, s3://, gs://, http://, https:// or file:// address.
                  type: string
                  x-kubernetes-validations:
                    - rule: self == oldSelf
                      message: this field is immutable; delete the object and create it again
                modelSize:
                  description: A quantity of bytes, which is set aside on each node until the model has arrived.
                  x-kubernetes-int-or-string: true
                  pattern: ^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][-+]?[0-9]+)?$
                nodeGroups:
                  description: The LocalModelNodeGroups whose nodes get a copy.
                  type: array
                  minItems: 1
                  items: *text
                serviceAccountName:
                  description: An account in KServe's job namespace whose Secrets hold the source's credentials.
                  type: string
                storage:
                  type: object
                  properties:
                    key: {description: An entry of the Secret storage-config., type: string}
                    parameters: {description: These replace that entry's fields., type: object, additionalProperties: *text}
            status:
              type: object
              properties:
                nodeStatus:
                  type: object
                  additionalProperties:
                    type: string
                    enum: ["", NodeNotReady, NodeDownloadPending, NodeDownloading, NodeDownloaded, NodeDownloadError]
                copies:
                  description: Counts of nodes. The total includes those that are not ready.
                  type: object
                  properties: {available: &count {type: integer}, total: *count, failed: *count}
                inferenceServices: &services
                  description: KServe's services of this kind that mount the cache.
                  type: array
                  items: {type: object, properties: {namespace: *text, name: *text}}
                llmInferenceServices: *services
