apiVersion: v2
name: davit
description: Serves language models from InferenceEndpointConfig manifests.
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.27.0-0"
