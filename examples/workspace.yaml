# A workspace with persistent files and SSH. Put your own public key in, and then: davit ssh lab
# For a GPU, take a type from `davit get instancetypes`. One machine needs `davit up --runtime podman` or docker.
apiVersion: worker.gpustack.ai/v1
kind: InstanceSSHPublicKey
metadata:
  name: mine
spec:
  data: ssh-ed25519 YOUR-PUBLIC-KEY
---
apiVersion: worker.gpustack.ai/v1
kind: InstancePersistentVolume
metadata:
  name: home
spec:
  capacity: 20Gi
---
apiVersion: worker.gpustack.ai/v1
kind: Instance
metadata:
  name: lab
spec:
  type: gpustack--generic-linux-amd64
  image: docker.io/library/ubuntu:24.04
  sshPublicKey: {name: mine}
  resources: {cpu: 2}
  volume:
    persistent: {name: home}
