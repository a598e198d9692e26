# Davit's definition of KServe's LocalModelNodeGroup.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: localmodelnodegroups.serving.kserve.io
spec:
  group: serving.kserve.io
  scope: Cluster
  names:
    kind: LocalModelNodeGroup
    listKind: LocalModelNodeGroupList
    plural: localmodelnodegroups
    singular: localmodelnodegroup
  versions:
    - name: v1alpha1
      served: true
      storage: true
      additionalPrinterColumns:
        - {name: Limit, type: string, jsonPath: .spec.storageLimit}
        - {name: Used, type: string, jsonPath: .status.used}
        - {name: Available, type: string, jsonPath: .status.available}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
      schema:
        openAPIV3Schema:
          description: Nodes that keep models, and the disk on which they do.
          type: object
          properties:
            apiVersion: &text {type: string}
            kind: *text
            metadata: {type: object}
            spec:
              type: object
              required: [storageLimit, persistentVolumeSpec, persistentVolumeClaimSpec]
              properties:
                storageLimit:
                  description: A quantity of bytes, the most that this group's models may take on each node.
                  x-kubernetes-int-or-string: true
                  pattern: ^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][-+]?[0-9]+)?$
                persistentVolumeSpec:
                  description: A local or hostPath volume. The nodes that its required affinity picks are the members.
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                persistentVolumeClaimSpec:
                  description: The pattern for the claims that pods mount.
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
            status:
              type: object
              properties:
                used: {description: On the fullest member., x-kubernetes-int-or-string: true}
                available: {description: On the member with the least room., x-kubernetes-int-or-string: true}
