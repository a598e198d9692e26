# Keeps a model on every Linux node. `davit up` takes it too.
apiVersion: serving.kserve.io/v1alpha1
kind: LocalModelNodeGroup
metadata:
  name: workers
spec:
  storageLimit: 100Gi
  persistentVolumeSpec:
    accessModes: [ReadWriteOnce]
    capacity: {storage: 100Gi}
    local: {path: /mnt/models}
    storageClassName: local-storage
    nodeAffinity:
      required:
        nodeSelectorTerms:
          - matchExpressions: [{key: kubernetes.io/os, operator: In, values: [linux]}]
  persistentVolumeClaimSpec:
    accessModes: [ReadWriteOnce]
    resources: {requests: {storage: 100Gi}}
    storageClassName: local-storage
---
apiVersion: serving.kserve.io/v1alpha1
kind: LocalModelCache
metadata:
  name: smollm
spec:
  sourceModelUri: hf://HuggingFaceTB/SmolLM2-135M-Instruct
  modelSize: 2Gi
  nodeGroups: [workers]
