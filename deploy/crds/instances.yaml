# Davit's definition of GPUStack's Instance. Its rules are repeated in src/api/instance_rules.cpp.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: instances.worker.gpustack.ai
spec:
  group: worker.gpustack.ai
  scope: Namespaced
  names:
    kind: Instance
    listKind: InstanceList
    plural: instances
    singular: instance
    shortNames: [inst]
  versions:
    - &v1
      name: v1
      served: true
      storage: true
      subresources: {status: {}}
      additionalPrinterColumns:
        - {name: Type, type: string, jsonPath: .spec.type}
        - {name: Access, type: string, jsonPath: ".status.accessAddresses[0]"}
        - {name: Port, type: integer, jsonPath: ".status.ports[0].nodePort"}
        - {name: Phase, type: string, jsonPath: .status.phase}
        - {name: Message, type: string, jsonPath: .status.phaseMessage, priority: 1}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
      schema:
        openAPIV3Schema:
          description: A person's workspace in a container, with accelerators and SSH.
          type: object
          required: [spec]
          properties:
            apiVersion: &text {type: string}
            kind: *text
            metadata: {type: object}
            spec:
              type: object
              required: [type, image, volume]
              x-kubernetes-validations:
                - rule: has(self.type) == has(oldSelf.type) && (!has(self.type) || self.type == oldSelf.type)
                  message: type is immutable; delete the object and create it again
                - rule: has(self.image) == has(oldSelf.image) && (!has(self.image) || self.image == oldSelf.image)
                  message: image is immutable; delete the object and create it again
                - rule: has(self.imagePullPolicy) == has(oldSelf.imagePullPolicy) && (!has(self.imagePullPolicy) || self.imagePullPolicy == oldSelf.imagePullPolicy)
                  message: imagePullPolicy is immutable; delete the object and create it again
                - rule: has(self.command) == has(oldSelf.command) && (!has(self.command) || self.command == oldSelf.command)
                  message: command is immutable; delete the object and create it again
                - rule: has(self.privileged) == has(oldSelf.privileged) && (!has(self.privileged) || self.privileged == oldSelf.privileged)
                  message: privileged is immutable; delete the object and create it again
                - rule: has(self.ports) == has(oldSelf.ports) && (!has(self.ports) || self.ports == oldSelf.ports)
                  message: ports is immutable; delete the object and create it again
                - rule: has(self.env) == has(oldSelf.env) && (!has(self.env) || self.env == oldSelf.env)
                  message: env is immutable; delete the object and create it again
                - rule: has(self.resources) == has(oldSelf.resources) && (!has(self.resources) || self.resources == oldSelf.resources)
                  message: resources is immutable; delete the object and create it again
                - rule: has(self.volumeMount) == has(oldSelf.volumeMount) && (!has(self.volumeMount) || self.volumeMount == oldSelf.volumeMount)
                  message: volumeMount is immutable; delete the object and create it again
                - rule: has(self.imagePullSecret) == has(oldSelf.imagePullSecret) && (!has(self.imagePullSecret) || self.imagePullSecret == oldSelf.imagePullSecret)
                  message: imagePullSecret is immutable; delete the object and create it again
                - rule: has(self.volume) == has(oldSelf.volume) && (!has(self.volume) || self.volume == oldSelf.volume)
                  message: volume is immutable; delete the object and create it again
                - rule: has(self.sshPublicKey) == has(oldSelf.sshPublicKey) && (!has(self.sshPublicKey) || self.sshPublicKey == oldSelf.sshPublicKey)
                  message: sshPublicKey is immutable; delete the object and create it again
                - rule: oldSelf.stop || (has(self.nodeName) == has(oldSelf.nodeName) && (!has(self.nodeName) || self.nodeName == oldSelf.nodeName))
                  message: nodeName can change only while the Instance is stopped
                - rule: oldSelf.stop || (has(self.additionalVolumes) == has(oldSelf.additionalVolumes) && (!has(self.additionalVolumes) || self.additionalVolumes == oldSelf.additionalVolumes))
                  message: additionalVolumes can change only while the Instance is stopped
              properties:
                displayName: {description: A name for people to read., type: string, maxLength: 64}
                description: {description: A note for people to read., type: string, maxLength: 1024}
                type: {description: The InstanceType that it draws on., type: string, minLength: 1, maxLength: 253}
                image: {description: The container image., type: string, minLength: 1, maxLength: 1024}
                imagePullPolicy: {type: string, enum: [Always, IfNotPresent, Never], default: IfNotPresent}
                imagePullSecret: &reference
                  description: An InstanceImagePullSecret or a Secret.
                  type: object
                  required: [name]
                  properties:
                    name: {description: A name in lower case., type: string, maxLength: 253, pattern: "^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$"}
                command: {description: It takes the place of the image's CMD., type: array, maxItems: 256, items: *text}
                privileged: {description: It needs the Setting instance-privileged-allowed., type: boolean, default: false}
                ports:
                  description: Each is given a port on the nodes.
                  type: array
                  maxItems: 64
                  x-kubernetes-list-type: map
                  x-kubernetes-list-map-keys: [port, protocol]
                  items:
                    type: object
                    required: [port]
                    properties: &port
                      port: {type: integer, format: int32, minimum: 1, maximum: 65535}
                      protocol: {type: string, enum: [TCP, UDP, SCTP], default: TCP}
                      name: {type: string, maxLength: 16}
                env:
                  type: array
                  maxItems: 256
                  x-kubernetes-list-type: map
                  x-kubernetes-list-map-keys: [name]
                  items: {type: object, required: [name], properties: {name: {type: string, minLength: 1}, value: *text}}
                resources:
                  description: What is left out comes from the type.
                  type: object
                  x-kubernetes-validations:
                    - rule: >-
                        !has(self.acceleratorPartitionedProfile) || self.acceleratorPartitionedProfile == '' ||
                        ((!has(self.acceleratorSlicedMemoryPercentage) || self.acceleratorSlicedMemoryPercentage == 0) &&
                        (!has(self.acceleratorSlicedCoresPercentage) || self.acceleratorSlicedCoresPercentage == 0))
                      message: acceleratorPartitionedProfile cannot go with a slice's percentages
                  properties:
                    cpu: &quantity
                      description: A quantity such as 2, 500m or 16Gi.
                      x-kubernetes-int-or-string: true
                      pattern: ^\+?([0-9]+\.?[0-9]*|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][-+]?[0-9]+)?$
                    ram: *quantity
                    localStorage: *quantity
                    accelerator: *quantity
                    acceleratorSlicedMemoryPercentage: &percent
                      description: A share of one card. If only one of the two is set, it holds for both.
                      type: integer
                      format: int32
                      minimum: 0
                      maximum: 100
                    acceleratorSlicedCoresPercentage: *percent
                    acceleratorPartitionedProfile: {description: A partition such as 3g.40gb., type: string, maxLength: 40, pattern: "^[-+.a-z0-9]*$"}
                volumeMount: {description: The workspace's absolute path., type: string, maxLength: 1024, pattern: "^(/[^/]+)+$", default: /workspace}
                volume:
                  description: The workspace.
                  type: object
                  x-kubernetes-validations:
                    - rule: has(self.ephemeral) != has(self.persistent)
                      message: give exactly one of ephemeral and persistent
                  properties:
                    ephemeral: {description: It is emptied by a stop., type: object, required: [capacity], properties: {capacity: *quantity}}
                    persistent: &claim {<<: *reference, description: An InstancePersistentVolume or a PersistentVolumeClaim.}
                additionalVolumes:
                  type: array
                  maxItems: 64
                  items:
                    type: object
                    required: [mountPath]
                    x-kubernetes-validations:
                      - rule: "[has(self.persistent), has(self.configMap), has(self.secret), has(self.hostPath), has(self.model)].filter(x, x).size() == 1"
                        message: give exactly one of persistent, configMap, secret, hostPath and model
                      - rule: "!has(self.subPath) || !self.subPath.matches('^/|(^|/)[.][.](/|$)')"
                        message: subPath must be relative and free of ..
                      - rule: "!has(self.model) || !has(self.subPath) || self.subPath == ''"
                        message: a model takes no subPath
                    properties:
                      mountPath: {description: An absolute path of its own., type: string, maxLength: 1024, pattern: "^(/[^/]+)+$"}
                      readOnly: {type: boolean}
                      subPath: {type: string, maxLength: 1024}
                      persistent: *claim
                      configMap: {<<: *reference, description: A ConfigMap.}
                      secret: {<<: *reference, description: A Secret.}
                      hostPath:
                        description: It needs the Setting instance-host-path-volume-allowed.
                        type: object
                        required: [path]
                        properties:
                          path: {type: string, maxLength: 4096}
                          type: {type: string, enum: ["", DirectoryOrCreate, Directory, FileOrCreate, File, Socket, CharDevice, BlockDevice]}
                      model:
                        description: A model's files, read-only.
                        type: object
                        required: [artifactRef]
                        properties: {artifactRef: {<<: *reference, description: A ModelArtifact.}}
                sshPublicKey: {<<: *reference, description: An InstanceSSHPublicKey or a Secret with authorized_keys. It turns SSH on.}
                stop: {description: Removes the pod and keeps the rest., type: boolean, default: false}
                nodeName: {description: The one node that it may run on., type: string, maxLength: 253}
            status:
              type: object
              properties:
                phase: *text
                phaseMessage: *text
                nodeName: *text
                accessAddresses: {type: array, items: *text}
                hostIPs: &addresses {type: array, items: {type: object, properties: {ip: *text}}}
                podIPs: *addresses
                ports: {type: array, items: {type: object, properties: {<<: *port, nodePort: {type: integer, format: int32}}}}
                allocations: {type: array, items: {type: object, x-kubernetes-preserve-unknown-fields: true}}
    - {<<: *v1, name: v1alpha1, storage: false}
