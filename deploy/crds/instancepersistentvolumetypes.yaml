# Davit's definition of GPUStack's InstancePersistentVolumeType. Its rules are repeated in src/api/instance_rules.cpp.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: instancepersistentvolumetypes.worker.gpustack.ai
spec:
  group: worker.gpustack.ai
  scope: Cluster
  names:
    kind: InstancePersistentVolumeType
    listKind: InstancePersistentVolumeTypeList
    plural: instancepersistentvolumetypes
    singular: instancepersistentvolumetype
  versions:
    - name: v1
      served: true
      storage: true
      additionalPrinterColumns:
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
      schema:
        openAPIV3Schema:
          description: An NFS share or a bucket to make volumes in. Davit makes a StorageClass of the same name.
          type: object
          required: [spec]
          properties:
            apiVersion: &text {type: string}
            kind: *text
            metadata: {type: object}
            spec:
              type: object
              x-kubernetes-validations:
                - rule: has(self.nfs) != has(self.s3)
                  message: give exactly one of nfs and s3
                - rule: has(self.nfs) == has(oldSelf.nfs)
                  message: the kind of storage is immutable; delete the object and create it again
              properties:
                displayName: {description: A name for people to read., type: string, maxLength: 64}
                description: {description: A note for people to read., type: string, maxLength: 1024}
                nfs:
                  description: It needs the CSI driver nfs.csi.k8s.io.
                  type: object
                  required: [server]
                  x-kubernetes-validations:
                    - rule: has(self.server) == has(oldSelf.server) && (!has(self.server) || self.server == oldSelf.server)
                      message: server is immutable; delete the object and create it again
                    - rule: has(self.share) == has(oldSelf.share) && (!has(self.share) || self.share == oldSelf.share)
                      message: share is immutable; delete the object and create it again
                    - rule: has(self.subDirectory) == has(oldSelf.subDirectory) && (!has(self.subDirectory) || self.subDirectory == oldSelf.subDirectory)
                      message: subDirectory is immutable; delete the object and create it again
                  properties:
                    server: *text
                    share: {description: An absolute path., type: string, maxLength: 1024, pattern: ^/, default: /}
                    subDirectory: *text
                    mountPermissions: {description: An octal mode in quotes., type: string, pattern: "^[0-7]{1,4}$"}
                    mountOptions: &options {type: array, maxItems: 64, items: *text}
                s3:
                  description: It needs the CSI driver ru.yandex.s3.csi. Davit moves the keys to a Secret in its own namespace.
                  type: object
                  required: [endpoint]
                  x-kubernetes-validations:
                    - rule: has(self.bucket) == has(oldSelf.bucket) && (!has(self.bucket) || self.bucket == oldSelf.bucket)
                      message: bucket is immutable; delete the object and create it again
                    - rule: has(self.prefix) == has(oldSelf.prefix) && (!has(self.prefix) || self.prefix == oldSelf.prefix)
                      message: prefix is immutable; delete the object and create it again
                    - rule: has(self.mounter) == has(oldSelf.mounter) && (!has(self.mounter) || self.mounter == oldSelf.mounter)
                      message: mounter is immutable; delete the object and create it again
                    - rule: has(self.mountOptions) == has(oldSelf.mountOptions) && (!has(self.mountOptions) || self.mountOptions == oldSelf.mountOptions)
                      message: mountOptions is immutable; delete the object and create it again
                  properties:
                    endpoint: {description: An http or https URL., type: string, pattern: "^https?://"}
                    region: *text
                    insecure: {type: boolean}
                    accessKey: *text
                    secretKey: *text
                    bucket: *text
                    prefix: *text
                    mounter: {type: string, enum: [geesefs, rclone, s3fs], default: geesefs}
                    mountOptions: *options
