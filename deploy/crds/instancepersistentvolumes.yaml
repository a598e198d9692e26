# Davit's definition of GPUStack's InstancePersistentVolume. Its rules are repeated in src/api/instance_rules.cpp.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: instancepersistentvolumes.worker.gpustack.ai
spec:
  group: worker.gpustack.ai
  scope: Namespaced
  names:
    kind: InstancePersistentVolume
    listKind: InstancePersistentVolumeList
    plural: instancepersistentvolumes
    singular: instancepersistentvolume
  versions:
    - name: v1
      served: true
      storage: true
      subresources: {status: {}}
      additionalPrinterColumns:
        - {name: Type, type: string, jsonPath: .spec.type}
        - {name: Phase, type: string, jsonPath: .status.phase}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
      schema:
        openAPIV3Schema:
          description: Storage that outlasts Instances. Davit makes a claim of the same name.
          type: object
          properties:
            apiVersion: &text {type: string}
            kind: *text
            metadata: {type: object}
            spec:
              type: object
              default: {}
              x-kubernetes-validations:
                - rule: has(self.type) == has(oldSelf.type) && (!has(self.type) || self.type == oldSelf.type)
                  message: type is immutable; delete the object and create it again
                - rule: has(self.capacity) == has(oldSelf.capacity) && (!has(self.capacity) || self.capacity == oldSelf.capacity)
                  message: capacity is immutable; delete the object and create it again
                - rule: has(self.accessMode) == has(oldSelf.accessMode) && (!has(self.accessMode) || self.accessMode == oldSelf.accessMode)
                  message: accessMode is immutable; delete the object and create it again
              properties:
                displayName: {description: A name for people to read., type: string, maxLength: 64}
                description: {description: A note for people to read., type: string, maxLength: 1024}
                type: {description: An InstancePersistentVolumeType or a StorageClass; the cluster's default if absent., type: string}
                capacity:
                  description: A quantity such as 50Gi.
                  x-kubernetes-int-or-string: true
                  pattern: ^\+?([0-9]+\.?[0-9]*|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][-+]?[0-9]+)?$
                  default: 20Gi
                accessMode: {type: string, enum: [ReadWriteOnce, ReadWriteMany, ReadOnlyMany, ReadWriteOncePod], default: ReadWriteOnce}
            status:
              type: object
              properties:
                phase: *text
                volume: {type: object, properties: {apiVersion: *text, kind: *text, name: *text}}
