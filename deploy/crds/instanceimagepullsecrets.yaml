# Davit's definition of GPUStack's InstanceImagePullSecret. Its rules are repeated in src/api/instance_rules.cpp.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: instanceimagepullsecrets.worker.gpustack.ai
spec:
  group: worker.gpustack.ai
  scope: Namespaced
  names:
    kind: InstanceImagePullSecret
    listKind: InstanceImagePullSecretList
    plural: instanceimagepullsecrets
    singular: instanceimagepullsecret
  versions:
    - name: v1
      served: true
      storage: true
      additionalPrinterColumns:
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
      schema:
        openAPIV3Schema:
          description: A registry's credentials. Davit moves them to a Secret of the same name.
          type: object
          properties:
            apiVersion: &text {type: string}
            kind: *text
            metadata: {type: object}
            spec:
              type: object
              x-kubernetes-validations:
                - rule: has(self.registry) == has(self.password) && has(self.username) == has(self.password)
                  message: give registry, username and password together
              properties:
                displayName: {description: A name for people to read., type: string, maxLength: 64}
                description: {description: A note for people to read., type: string, maxLength: 1024}
                registry: *text
                username: *text
                password: *text
                email: *text
