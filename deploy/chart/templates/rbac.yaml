{{- define "davit.rules.operator.own" -}}
- {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
- {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [davit-operator], verbs: [get, update]}
# Gateways register in Secrets, and those of dead ones are removed. Others hold endpoints' certificates and engines' keys,
# the install's tokens and the first key.
- {apiGroups: [""], resources: [secrets], verbs: [get, list, watch, create, update, patch, delete]}
- {apiGroups: [""], resources: [services], resourceNames: [{{ include "davit.name" (list . "gateway") }}], verbs: [get]}
- {apiGroups: [networking.k8s.io], resources: [ingresses], verbs: [get, create, patch, delete]}
- {apiGroups: [""], resources: [pods], verbs: [list, watch, patch]}
- {apiGroups: [apps], resources: [deployments/scale], resourceNames: [{{ include "davit.name" (list . "gateway") }}], verbs: [get, patch]}
# One of these may have the gateways' count.
- {apiGroups: [autoscaling, keda.sh], resources: [horizontalpodautoscalers, scaledobjects], verbs: [list, watch]}
{{- end }}

{{/* Only the CRDs of the APIs that are on. They are written by server-side apply, where a name limits `create` too. */}}
{{- define "davit.rules.crds" -}}
{{- $apis := .Values.apis }}
{{- $enabled := dict
  "inference.sagemaker.aws.amazon.com" $apis.inferenceEndpointConfig "llmd.ai" $apis.variantAutoscaling
  "inference.networking.k8s.io" $apis.inferencePool "inference.networking.x-k8s.io" $apis.inferencePool
  "serving.kserve.io" (include "davit.hasCaches" .)
  "worker.gpustack.ai" (include "davit.hasInstances" .) "gpustack.ai" (include "davit.hasInstances" .) }}
{{- $names := list }}
{{- range $path, $_ := .Files.Glob "definitions/**.yaml" }}
{{- $crd := $.Files.Get $path | fromYaml }}
{{- if get $enabled $crd.spec.group }}{{ $names = append $names $crd.metadata.name }}{{ end }}
{{- end }}
{{- /* No names would mean all. */}}
{{- if $names -}}
- {apiGroups: [apiextensions.k8s.io], resources: [customresourcedefinitions], resourceNames: {{ toJson $names }}, verbs: [get, create, patch]}
{{- else -}}
[]
{{- end }}
{{- end }}

{{- define "davit.rules.autoscaling" -}}
- {apiGroups: [apps], resources: [deployments/scale], verbs: [get, patch]}
- {apiGroups: [autoscaling, keda.sh], resources: [horizontalpodautoscalers, scaledobjects], verbs: [list, watch]}
# A pod is marked when it is the one to go.
- {apiGroups: [""], resources: [pods], verbs: [list, watch, patch]}
# By name only: what has been learned about a model.
- {apiGroups: [""], resources: [configmaps], verbs: [get, create, patch]}
# By name only: an engine's own key.
- {apiGroups: [""], resources: [secrets], verbs: [get]}
{{- end }}

{{- define "davit.rules.operator.variants" -}}
{{ include "davit.rules.autoscaling" . }}
- {apiGroups: [llmd.ai], resources: [variantautoscalings], verbs: [list, watch, patch]}
- {apiGroups: [llmd.ai], resources: [variantautoscalings/status], verbs: [update]}
- {apiGroups: ["*"], resources: ["*/scale"], verbs: [get, patch]}
- {apiGroups: [apps, leaderworkerset.x-k8s.io], resources: [deployments, statefulsets, leaderworkersets], verbs: [get]}
- {apiGroups: [""], resources: [events], verbs: [get, create, patch]}
{{- end }}

{{- define "davit.rules.gateway.variants" -}}
- {apiGroups: [llmd.ai], resources: [variantautoscalings], verbs: [list, watch]}
{{- end }}

{{- define "davit.rules.operator.endpoints" -}}
- {apiGroups: [inference.sagemaker.aws.amazon.com], resources: [inferenceendpointconfigs], verbs: [list, watch, patch]}
- apiGroups: [inference.sagemaker.aws.amazon.com]
  resources: [inferenceendpointconfigs/status, inferenceendpointconfigs/finalizers]
  verbs: [update]
# A DaemonSet keeps an image on nodes.
- {apiGroups: [apps], resources: [deployments, daemonsets], verbs: [get, list, watch, create, patch, delete]}
{{ include "davit.rules.autoscaling" . }}
- {apiGroups: [""], resources: [services, persistentvolumeclaims], verbs: [get, list, watch, create, patch]}
- {apiGroups: [policy], resources: [poddisruptionbudgets], verbs: [get, list, watch, create, patch, delete]}
# A pod's Events say whether a node is coming for it.
- {apiGroups: [""], resources: [events], verbs: [get, list, create, patch]}
# By name only: its Pod Security level.
- {apiGroups: [""], resources: [namespaces], verbs: [get]}
# A pod is deleted when its engine has stalled.
- {apiGroups: [""], resources: [pods], verbs: [list, watch, delete]}
# A replica on several nodes: its leader gets workers, and a condition that says how they do.
- {apiGroups: [""], resources: [pods], verbs: [create]}
- {apiGroups: [""], resources: [pods/status], verbs: [patch]}
# An adapter is fetched into a running pod.
- {apiGroups: [""], resources: [pods/ephemeralcontainers], verbs: [get, update]}
# The log of an engine that has exited names the cause.
- {apiGroups: [""], resources: [pods/log], verbs: [get]}
# What was made for a certificate goes when tlsConfig does.
- {apiGroups: [""], resources: [services, configmaps], verbs: [delete]}
# By name only: the hub token and the certificate that an endpoint refers to.
- {apiGroups: [""], resources: [secrets], verbs: [get]}
{{- if .Values.customServiceAccounts }}
- {apiGroups: [""], resources: [serviceaccounts], verbs: [get]}
{{- end }}
{{- if .Values.networkPolicy.enabled }}
- {apiGroups: [networking.k8s.io], resources: [networkpolicies], verbs: [get, list, watch, create, patch]}
{{- else }}
- {apiGroups: [networking.k8s.io], resources: [networkpolicies], verbs: [list, watch, delete]}
{{- end }}
{{- if not .Values.watchNamespace }}
- {apiGroups: [""], resources: [persistentvolumes], verbs: [get, list, watch, create, patch, delete]}
- {apiGroups: [networking.k8s.io], resources: [ingressclasses], verbs: [list]}
# To tell whether enough nodes could hold a replica's pods.
- {apiGroups: [""], resources: [nodes], verbs: [list, watch]}
- {apiGroups: [node.k8s.io], resources: [runtimeclasses], resourceNames: [nvidia], verbs: [get]}
{{- end }}
{{- end }}

{{- define "davit.rules.gateway.own" -}}
# Keys, certificates, and the other gateways, with which limits are shared.
- {apiGroups: [""], resources: [secrets, pods], verbs: [list, watch]}
# Its own registration with the operator, the install's secret, and usage.
- {apiGroups: [""], resources: [secrets], verbs: [get, create, update, delete]}
{{- end }}

{{- define "davit.rules.gateway.console" -}}
- {apiGroups: [""], resources: [events], verbs: [list, watch]}
{{- if include "davit.hasCaches" . }}
- {apiGroups: [serving.kserve.io], resources: [localmodelcaches, localmodelnamespacecaches, localmodelnodes], verbs: [list, watch]}
{{- end }}
{{- if include "davit.hasInstances" . }}
- {apiGroups: [worker.gpustack.ai], resources: [instances], verbs: [list, watch]}
{{- end }}
{{- end }}

{{- define "davit.rules.gateway.prices" -}}
# A replica's price depends on its node's type and size.
- {apiGroups: [""], resources: [nodes], verbs: [list, watch]}
{{- end }}
{{- define "davit.rules.gateway.endpoints" -}}
- {apiGroups: [inference.sagemaker.aws.amazon.com], resources: [inferenceendpointconfigs], verbs: [list, watch]}
- {apiGroups: [""], resources: [pods], verbs: [list, watch]}
{{- end }}

{{- define "davit.rules.gateway.pools" -}}
- apiGroups: [inference.networking.k8s.io, inference.networking.x-k8s.io, llm-d.ai]
  resources: [inferencepools, llmserverpools, inferenceobjectives, inferencemodelrewrites, inferencemodels]
  verbs: [list, watch]
- {apiGroups: [""], resources: [pods], verbs: [list, watch]}
{{- end }}

{{- define "davit.rules.operator.pools" -}}
{{ include "davit.rules.gateway.pools" . }}
- apiGroups: [inference.networking.k8s.io, inference.networking.x-k8s.io, llm-d.ai]
  resources:
    [inferencepools/status, inferencepools/finalizers, llmserverpools/status, llmserverpools/finalizers,
     inferenceobjectives/status, inferencemodelrewrites/status, inferencemodels/status]
  verbs: [update]
- {apiGroups: [""], resources: [services], verbs: [get, list, watch, create, patch, delete]}
# By name only: an engine's own key.
- {apiGroups: [""], resources: [secrets, configmaps], verbs: [get]}
{{- end }}

{{- define "davit.rules.gateway-api" -}}
- {apiGroups: [gateway.networking.k8s.io], resources: [gatewayclasses, gateways, httproutes, referencegrants], verbs: [list, watch]}
- {apiGroups: [""], resources: [services, namespaces], verbs: [list, watch]}
{{- end }}

{{- define "davit.rules.gateway.routes" -}}
{{ include "davit.rules.gateway-api" . }}
# An address in an EndpointSlice is used only if a pod of that namespace has it.
- {apiGroups: ["", discovery.k8s.io], resources: [pods, endpointslices], verbs: [list, watch]}
{{- end }}

{{- define "davit.rules.operator.routes" -}}
{{ include "davit.rules.gateway-api" . }}
- {apiGroups: [gateway.networking.k8s.io], resources: [gatewayclasses], verbs: [create]}
- {apiGroups: [gateway.networking.k8s.io], resources: [gatewayclasses/status, gateways/status, httproutes/status], verbs: [patch]}
# By name only: a listener's certificate.
- {apiGroups: [""], resources: [secrets], verbs: [get]}
{{- end }}

{{- define "davit.rules.operator.addresses" -}}
# Each Gateway has a Service.
- {apiGroups: [""], resources: [services], verbs: [get, create, patch, delete]}
{{- end }}

{{- define "davit.rules.operator.caches" -}}
- {apiGroups: [serving.kserve.io], resources: [localmodelcaches, localmodelnamespacecaches, localmodelnodegroups], verbs: [list, watch, patch]}
# For endpoints' weightsCache.
- {apiGroups: [serving.kserve.io], resources: [localmodelnamespacecaches], verbs: [create, delete]}
- {apiGroups: [serving.kserve.io], resources: [localmodelnodegroups], verbs: [create]}
- {apiGroups: [serving.kserve.io], resources: [localmodelcaches/status, localmodelnamespacecaches/status], verbs: [update]}
- {apiGroups: [serving.kserve.io], resources: [localmodelnodes], verbs: [list, watch, create, patch, delete]}
- {apiGroups: [serving.kserve.io], resources: [clusterstoragecontainers], verbs: [list]}
# Services are labelled with the cache that they match, and nodes with the copies that they hold.
- {apiGroups: [serving.kserve.io], resources: [inferenceservices, llminferenceservices], verbs: [list, watch, patch]}
- {apiGroups: [""], resources: [nodes], verbs: [list, watch, patch]}
- {apiGroups: ["", apps], resources: [pods, deployments], verbs: [list, watch]}
- {apiGroups: [""], resources: [persistentvolumes, persistentvolumeclaims], verbs: [get, list, watch, create, delete]}
- {apiGroups: [""], resources: [persistentvolumeclaims], verbs: [patch]}
# By name only: the credentials that a cache refers to.
- {apiGroups: [""], resources: [secrets, serviceaccounts, configmaps], verbs: [get]}
- {apiGroups: [""], resources: [events], verbs: [get, create, patch]}
{{- end }}

{{- define "davit.rules.operator.instances" -}}
- apiGroups: [worker.gpustack.ai, gpustack.ai]
  resources:
    [instances, instancetypes, instancesshpublickeys, instanceimagepullsecrets, instancepersistentvolumes,
     instancepersistentvolumetypes, modelartifacts, settings]
  verbs: [list, watch, patch]
- {apiGroups: [worker.gpustack.ai], resources: [instancetypes], verbs: [create]}
- apiGroups: [worker.gpustack.ai, gpustack.ai]
  resources:
    [instances/status, instances/finalizers, instancetypes/status, instancepersistentvolumes/status, modelartifacts/status,
     settings/status]
  verbs: [update]
# All pods are watched, to count the cards that are free.
- {apiGroups: [""], resources: [pods, services], verbs: [get, list, watch, create, delete]}
- {apiGroups: [""], resources: [nodes], verbs: [list, watch]}
# By name only: keys, registries' passwords, and the token of a ModelArtifact's cache.
- {apiGroups: [""], resources: [secrets, serviceaccounts, persistentvolumeclaims], verbs: [get, create, patch]}
- {apiGroups: [serving.kserve.io], resources: [localmodelnamespacecaches], verbs: [get, create, patch]}
- {apiGroups: [storage.k8s.io], resources: [storageclasses], verbs: [get, create, patch, delete]}
- {apiGroups: ["", node.k8s.io], resources: [configmaps, runtimeclasses], verbs: [get]}
- {apiGroups: [""], resources: [events], verbs: [get, create, patch]}
{{- end }}

{{- define "davit.rules.operator.host-access" -}}
- {apiGroups: [""], resources: [configmaps], verbs: [list, watch, create, patch, delete]}
{{- end }}

{{- define "davit.rules.operator.orders" -}}
- {apiGroups: [""], resources: [secrets], verbs: [list, watch, create, patch, delete]}
- {apiGroups: [""], resources: [configmaps], verbs: [list, watch, delete]}
{{- end }}

{{- define "davit.rules.agent.own" -}}
- {apiGroups: [""], resources: [secrets], verbs: [list, watch]}
- {apiGroups: [""], resources: [configmaps], verbs: [get, list, watch, create, update, delete]}
{{- end }}

{{- define "davit.rules.agent.caches" -}}
- {apiGroups: [serving.kserve.io], resources: [localmodelcaches, localmodelnamespacecaches, localmodelnodegroups], verbs: [list, watch]}
- {apiGroups: [serving.kserve.io], resources: [localmodelnodes], verbs: [get, list, watch, patch]}
- {apiGroups: [serving.kserve.io], resources: [localmodelnodes/status], verbs: [update]}
# To see whether a pod uses a copy that is about to be removed.
- {apiGroups: [""], resources: [pods], verbs: [list]}
- {apiGroups: [""], resources: [persistentvolumeclaims], verbs: [get]}
{{- end }}

{{- if include "davit.hasCaches" . }}
{{- $space := include "davit.agentNamespace" . }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "davit.metadata" (list . "agent") | nindent 2 }}
  annotations: {{ toJson .Values.agent.serviceAccountAnnotations }}
{{- range list (list "agent" "own" $space) (list "agent" "caches" "") (list "operator" "orders" $space) (list "operator" "caches" "") }}
{{- $rules := include (printf "davit.rules.%s.%s" (index . 0) (index . 1)) $ }}
{{ include "davit.role" (append (prepend . $) $rules) }}
{{- end }}
{{- end }}

{{- if include "davit.hasInstances" . }}
{{ include "davit.role" (list . "operator" "instances" "" (include "davit.rules.operator.instances" .)) }}
{{ include "davit.role" (list . "operator" "host-access" .Release.Namespace (include "davit.rules.operator.host-access" .)) }}
{{- end }}

{{- if include "davit.hasGatewayApi" . }}
{{- range list (list "gateway" "routes" "") (list "operator" "routes" "") (list "operator" "addresses" .Release.Namespace) }}
{{- $rules := include (printf "davit.rules.%s.%s" (index . 0) (index . 1)) $ }}
{{ include "davit.role" (append (prepend . $) $rules) }}
{{- end }}
{{- end }}

{{- if and .Values.installCRDs (not .Values.watchNamespace) }}
{{ include "davit.role" (list . "operator" "crds" "" (include "davit.rules.crds" .)) }}
{{- end }}

{{- if and .Values.instancePrices (not .Values.watchNamespace) }}
{{ include "davit.role" (list . "gateway" "prices" "" (include "davit.rules.gateway.prices" .)) }}
{{- end }}
{{ include "davit.role" (list . "gateway" "console" .Values.watchNamespace (include "davit.rules.gateway.console" .)) }}

{{- range $component := list "operator" "gateway" }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "davit.metadata" (list $ $component) | nindent 2 }}
  annotations: {{ toJson ((get $.Values $component).serviceAccountAnnotations | default dict) }}
{{- $own := include (printf "davit.rules.%s.own" $component) $ }}
{{ include "davit.role" (list $ $component "own" $.Release.Namespace $own) }}
{{- range $api, $enabled := dict "endpoints" $.Values.apis.inferenceEndpointConfig "pools" $.Values.apis.inferencePool "variants" $.Values.apis.variantAutoscaling }}
{{- if $enabled }}
{{- $rules := include (printf "davit.rules.%s.%s" $component $api) $ }}
{{ include "davit.role" (list $ $component $api $.Values.watchNamespace $rules) }}
{{- end }}
{{- end }}
{{- end }}
