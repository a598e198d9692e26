# Davit's definition of GPUStack's InstanceSSHPublicKey.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: instancesshpublickeys.worker.gpustack.ai
spec:
  group: worker.gpustack.ai
  scope: Namespaced
  names:
    kind: InstanceSSHPublicKey
    listKind: InstanceSSHPublicKeyList
    plural: instancesshpublickeys
    singular: instancesshpublickey
  versions:
    - name: v1
      served: true
      storage: true
      additionalPrinterColumns:
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
      schema:
        openAPIV3Schema:
          description: Keys that may log in to Instances. Davit copies them to a Secret of the same name.
          type: object
          required: [spec]
          properties:
            apiVersion: &text {type: string}
            kind: *text
            metadata: {type: object}
            spec:
              type: object
              required: [data]
              properties:
                displayName: {description: A name for people to read., type: string, maxLength: 64}
                description: {description: A note for people to read., type: string, maxLength: 1024}
                data: {description: Lines as in authorized_keys., type: string, minLength: 1}
