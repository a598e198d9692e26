# Davit's definition of KServe's ClusterStorageContainer.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: clusterstoragecontainers.serving.kserve.io
spec:
  group: serving.kserve.io
  scope: Cluster
  names:
    kind: ClusterStorageContainer
    listKind: ClusterStorageContainerList
    plural: clusterstoragecontainers
    singular: clusterstoragecontainer
  versions:
    - name: v1alpha1
      served: true
      storage: true
      additionalPrinterColumns:
        - {name: Workload, type: string, jsonPath: .spec.workloadType}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
      schema:
        openAPIV3Schema:
          description: Davit runs no such container, but gives its variables to the downloads of cluster-wide caches.
          type: object
          properties:
            apiVersion: &text {type: string}
            kind: *text
            metadata: {type: object}
            disabled: {type: boolean}
            spec:
              type: object
              required: [container, supportedUriFormats]
              x-kubernetes-preserve-unknown-fields: true
              properties:
                container: {type: object, x-kubernetes-preserve-unknown-fields: true}
                supportedUriFormats: {type: array, items: {type: object, properties: {prefix: *text, regex: *text}}}
                workloadType:
                  description: Only localModelDownloadJob concerns Davit.
                  type: string
                  default: initContainer
