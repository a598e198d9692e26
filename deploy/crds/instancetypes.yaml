# Davit's definition of GPUStack's InstanceType. Its rules are repeated in src/api/instance_rules.cpp.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: instancetypes.worker.gpustack.ai
spec:
  group: worker.gpustack.ai
  scope: Cluster
  names:
    kind: InstanceType
    listKind: InstanceTypeList
    plural: instancetypes
    singular: instancetype
    shortNames: [instype]
  versions:
    - &v1
      name: v1
      served: true
      storage: true
      subresources: {status: {}}
      additionalPrinterColumns:
        - {name: Cards, type: string, jsonPath: .status.accelerator.capacity}
        - {name: Free, type: string, jsonPath: .status.accelerator.remaining}
        - {name: Cores, type: string, jsonPath: .status.cpu.capacity}
        - {name: Phase, type: string, jsonPath: .status.phase}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
      schema:
        openAPIV3Schema:
          description: A kind of node that Instances draw on, and what one card or core comes with.
          type: object
          required: [spec]
          properties:
            apiVersion: &text {type: string}
            kind: *text
            metadata: {type: object}
            spec:
              type: object
              required: [acceleratable, os, arch, unitResources, localStorage]
              x-kubernetes-validations:
                - rule: "!self.acceleratable || has(self.acceleratorGroup)"
                  message: an acceleratable type needs acceleratorGroup
                - rule: has(self.acceleratable) == has(oldSelf.acceleratable) && (!has(self.acceleratable) || self.acceleratable == oldSelf.acceleratable)
                  message: acceleratable is immutable; delete the object and create it again
                - rule: has(self.acceleratorGroup) == has(oldSelf.acceleratorGroup) && (!has(self.acceleratorGroup) || self.acceleratorGroup == oldSelf.acceleratorGroup)
                  message: acceleratorGroup is immutable; delete the object and create it again
                - rule: has(self.generalGroup) == has(oldSelf.generalGroup) && (!has(self.generalGroup) || self.generalGroup == oldSelf.generalGroup)
                  message: generalGroup is immutable; delete the object and create it again
                - rule: has(self.os) == has(oldSelf.os) && (!has(self.os) || self.os == oldSelf.os)
                  message: os is immutable; delete the object and create it again
                - rule: has(self.arch) == has(oldSelf.arch) && (!has(self.arch) || self.arch == oldSelf.arch)
                  message: arch is immutable; delete the object and create it again
                - rule: has(self.unitResources) == has(oldSelf.unitResources) && (!has(self.unitResources) || self.unitResources == oldSelf.unitResources)
                  message: unitResources is immutable; delete the object and create it again
                - rule: has(self.localStorage) == has(oldSelf.localStorage) && (!has(self.localStorage) || self.localStorage == oldSelf.localStorage)
                  message: localStorage is immutable; delete the object and create it again
              properties:
                displayName: {description: A name for people to read., type: string, maxLength: 64}
                description: {description: A note for people to read., type: string, maxLength: 1024}
                inactive: {description: No more Instances start on it., type: boolean}
                acceleratable: {type: boolean}
                acceleratorGroup: &word {description: Such as nvidia-a10g., type: string, maxLength: 63}
                generalGroup: {description: Davit does not tell CPUs apart., type: string, maxLength: 63, default: generic}
                os: {<<: *word, description: Such as linux.}
                arch: {<<: *word, description: Such as amd64.}
                unitResources:
                  type: object
                  required: [cpu, ram]
                  properties:
                    cpu: {description: A whole number of cores in quotes., type: string, pattern: "^[1-9][0-9]{0,5}$"}
                    ram: &gibibytes {description: A whole number followed by Gi., type: string, pattern: "^[1-9][0-9]{0,8}Gi$"}
                localStorage: *gibibytes
            status:
              type: object
              properties:
                phase: *text
                phaseMessage: *text
                accelerator: &amounts
                  type: object
                  properties: &counts {capacity: *text, remaining: *text, onceMaxRequest: *text}
                acceleratorSliced: *amounts
                acceleratorPartitioned:
                  type: object
                  properties:
                    <<: *counts
                    allocatedProfiles: &profiles {type: array, items: {type: object, properties: {name: *text, count: {type: integer}}}}
                    remainingProfiles: *profiles
                cpu: *amounts
                detail: {type: object, properties: {manufacturer: *text, product: *text, family: *text, memory: *text, computeCapability: *text}}
    - {<<: *v1, name: v1alpha1, storage: false}
