{{- define "davit.image" -}}
{{ .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}
{{- end }}

{{/* Not empty if caches are served. Nodes and their groups belong to no namespace. */}}
{{- define "davit.hasCaches" -}}
{{ if and .Values.apis.localModelCache (not .Values.watchNamespace) }}true{{ end }}
{{- end }}

{{- define "davit.hasInstances" -}}
{{ if and .Values.apis.instance (not .Values.watchNamespace) }}true{{ end }}
{{- end }}

{{/* An upgrade with --reuse-values lacks the value, and gets its default. */}}
{{- define "davit.hasGatewayApi" -}}
{{ if and (ne (toString .Values.apis.gatewayApi) "false") (not .Values.watchNamespace) }}true{{ end }}
{{- end }}

{{/* Not empty if the operator sets the gateways' count, which its autoscaler does. */}}
{{- define "davit.sizesGateways" -}}
{{ if or .Values.apis.inferenceEndpointConfig .Values.apis.variantAutoscaling }}true{{ end }}
{{- end }}

{{/* The operator's flags that say what this release serves, and where. */}}
{{- define "davit.scopeFlags" -}}
- --release={{ .Release.Name }}
{{- if not .Values.apis.inferenceEndpointConfig }}
- --no-endpoints
{{- end }}
{{- if not .Values.apis.inferencePool }}
- --no-pools
{{- end }}
{{- if not .Values.apis.variantAutoscaling }}
- --no-variants
{{- end }}
{{- if include "davit.hasCaches" . }}
- --agent-namespace={{ include "davit.agentNamespace" . }}
{{- else }}
- --no-caches
{{- end }}
{{- if not (include "davit.hasInstances" .) }}
- --no-instances
{{- end }}
{{- with .Values.watchNamespace }}
- --watch-namespace={{ . }}
{{- end }}
{{- end }}

{{- define "davit.crdFlags" -}}
- --install-crds
- --experimental-pool-plural={{ .Values.experimentalPoolPlural }}
{{- end }}

{{/* The volume, the mount and the flag that guard a pod's metrics. */}}
{{- define "davit.metricsVolume" -}}
{name: metrics, secret: {secretName: {{ .Release.Name }}-metrics}}
{{- end }}

{{- define "davit.metricsMount" -}}
{name: metrics, mountPath: /etc/davit-metrics, readOnly: true}
{{- end }}

{{- define "davit.metricsFlag" -}}
{{ ne (toString .Values.monitoring.auth) "false" | ternary "--metrics-token-file=/etc/davit-metrics/token" "--no-metrics-auth" }}
{{- end }}

{{- define "davit.agentNamespace" -}}
{{ .Values.agent.namespace | default (print .Release.Namespace "-agents") }}
{{- end }}

{{/* Each template below takes a list of the chart's root and a component: "operator", "gateway" or "agent". */}}

{{- define "davit.namespace" -}}
{{ eq (last .) "agent" | ternary (include "davit.agentNamespace" (first .)) (first .).Release.Namespace | quote }}
{{- end }}

{{- define "davit.selector" -}}
app.kubernetes.io/name: davit
app.kubernetes.io/instance: {{ (first .).Release.Name | quote }}
app.kubernetes.io/component: {{ last . }}
{{- end }}

{{- define "davit.name" -}}
{{ (first .).Release.Name }}-{{ last . }}
{{- end }}

{{- define "davit.metadata" -}}
name: {{ include "davit.name" . }}
namespace: {{ include "davit.namespace" . }}
labels: {{- include "davit.selector" . | nindent 2 }}
{{- end }}

{{- define "davit.podMetadata" -}}
labels: {{- include "davit.selector" . | nindent 2 }}
annotations:
  prometheus.io/scrape: "true"
  prometheus.io/port: "8081"
{{- end }}

{{- define "davit.placement" -}}
{{- $own := get (first .).Values (last .) -}}
serviceAccountName: {{ include "davit.name" . }}
enableServiceLinks: false
# As process 1, Davit would lose a SIGTERM that came while it was being loaded, and run on for its whole grace period.
shareProcessNamespace: true
imagePullSecrets: {{ toJson (first .).Values.image.pullSecrets }}
{{- $required := dict "kubernetes.io/os" "linux" }}
{{- if eq (last .) "agent" }}{{ $_ := set $required "davit.dev/agent" "true" }}{{ end }}
nodeSelector: {{ merge $required ($own.nodeSelector | default dict) | toJson }}
tolerations: {{ toJson $own.tolerations }}
{{- end }}

{{- define "davit.pod" -}}
{{ include "davit.placement" . }}
securityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  seccompProfile: {type: RuntimeDefault}
topologySpreadConstraints:
  - maxSkew: 1
    topologyKey: kubernetes.io/hostname
    whenUnsatisfiable: ScheduleAnyway
    labelSelector:
      matchLabels: {{- include "davit.selector" . | nindent 8 }}
{{- end }}

{{- define "davit.container" -}}
name: {{ last . }}
image: {{ include "davit.image" (first .) | quote }}
imagePullPolicy: {{ (first .).Values.image.pullPolicy }}
command: [davit, {{ last . }}]
resources: {{ toJson (get (first .).Values (last .)).resources }}
terminationMessagePolicy: FallbackToLogsOnError
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
readinessProbe: {httpGet: {path: /readyz, port: admin}, periodSeconds: 2, timeoutSeconds: 5}
livenessProbe: {httpGet: {path: /healthz, port: admin}, timeoutSeconds: 5, failureThreshold: 6}
{{- end }}

{{/* A role and its binding. Takes the root, the component, a suffix, a namespace (empty for all), the rules and, if there
are any, annotations. */}}
{{- define "davit.role" -}}
{{- $root := index . 0 }}
{{- $account := include "davit.name" (list $root (index . 1)) }}
{{- $space := index . 3 }}
{{- $kind := empty $space | ternary "ClusterRole" "Role" }}
{{- $metadata := dict "name" (printf "%s-%s-%s" $root.Release.Namespace $account (index . 2)) }}
{{- if $space }}{{ $_ := set $metadata "namespace" $space }}{{ end }}
{{- if gt (len .) 5 }}{{ $_ := set $metadata "annotations" (last .) }}{{ end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
metadata: {{ toJson $metadata }}
rules: {{- index . 4 | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata: {{ toJson $metadata }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ $kind }}, name: {{ $metadata.name | quote }}}
subjects: [{kind: ServiceAccount, name: {{ $account }}, namespace: {{ include "davit.namespace" (list $root (index . 1)) }}}]
{{- end }}
