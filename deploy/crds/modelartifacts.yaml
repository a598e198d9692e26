# Davit's definition of GPUStack's ModelArtifact. Its rules are repeated in src/api/instance_rules.cpp.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: modelartifacts.worker.gpustack.ai
spec:
  group: worker.gpustack.ai
  scope: Namespaced
  names:
    kind: ModelArtifact
    listKind: ModelArtifactList
    plural: modelartifacts
    singular: modelartifact
    shortNames: [mart]
  versions:
    - &v1
      name: v1
      served: true
      storage: true
      subresources: {status: {}}
      additionalPrinterColumns:
        - {name: Resolved, type: string, jsonPath: '.status.conditions[?(@.type=="Resolved")].reason'}
        - {name: Revision, type: string, jsonPath: .status.resolved.revision}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
      schema:
        openAPIV3Schema:
          description: A model's files, for Instances to mount.
          type: object
          required: [spec]
          properties:
            apiVersion: &text {type: string}
            kind: *text
            metadata: {type: object}
            spec:
              type: object
              required: [source]
              x-kubernetes-validations:
                - rule: has(self.source) == has(oldSelf.source) && (!has(self.source) || self.source == oldSelf.source)
                  message: source is immutable; delete the object and create it again
              properties:
                source:
                  type: object
                  x-kubernetes-validations:
                    - rule: has(self.huggingFace) != has(self.persistentVolumeClaim)
                      message: give exactly one of huggingFace and persistentVolumeClaim
                  properties:
                    huggingFace:
                      description: It is delivered through a model cache.
                      type: object
                      required: [repository]
                      properties:
                        repository: {description: OWNER/MODEL or a bare name., type: string, pattern: "^(\\w[-\\w.]{0,95}/)?\\w[-\\w.]{0,95}$"}
                        revision: {description: A branch or tag or commit., type: string, pattern: "^[!-~]{1,255}$", default: main}
                        secretRef: {description: A Secret with the key token., type: object, required: [name], properties: {name: *text}}
                    persistentVolumeClaim:
                      type: object
                      required: [claimName]
                      properties: {claimName: *text, path: {description: A folder inside it., type: string, maxLength: 1024}}
            status:
              type: object
              properties:
                observedGeneration: &number {type: integer, format: int64}
                resolved: {type: object, properties: {revision: *text, fileCount: *number, sizeBytes: *number, resolvedTime: *text}}
                conditions:
                  type: array
                  x-kubernetes-list-type: map
                  x-kubernetes-list-map-keys: [type]
                  items:
                    type: object
                    required: [type, status]
                    properties: {type: *text, status: *text, reason: *text, message: *text, lastTransitionTime: *text}
    - {<<: *v1, name: v1alpha1, storage: false}
