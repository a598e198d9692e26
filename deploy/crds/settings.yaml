# Davit's definition of GPUStack's Setting.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: settings.gpustack.ai
spec:
  group: gpustack.ai
  scope: Namespaced
  names:
    kind: Setting
    listKind: SettingList
    plural: settings
    singular: setting
  versions:
    - name: v1
      served: true
      storage: true
      subresources: {status: {}}
      additionalPrinterColumns:
        - {name: Value, type: string, jsonPath: .status.value}
        - {name: Description, type: string, jsonPath: .status.description}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
      schema:
        openAPIV3Schema:
          description: An administrator's choice about Instances. Only those in Davit's own namespace count.
          type: object
          required: [spec]
          properties:
            apiVersion: &text {type: string}
            kind: *text
            metadata: {type: object}
            spec: {type: object, properties: {value: {description: Text such as "true" in quotes., type: string}}}
            status: {type: object, properties: {value: *text, description: *text, editable: {type: boolean}, sensitive: {type: boolean}}}
