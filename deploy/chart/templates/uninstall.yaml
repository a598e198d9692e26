{{- /* With the operator gone, nothing else would let an object that has Davit's finalizer be deleted. */}}
{{- define "davit.rules.uninstall" -}}
- {apiGroups: [serving.kserve.io], resources: [localmodelcaches, localmodelnamespacecaches], verbs: [get, list, patch]}
- {apiGroups: [inference.sagemaker.aws.amazon.com], resources: [inferenceendpointconfigs], verbs: [get, list, patch]}
- {apiGroups: [worker.gpustack.ai], resources: [modelartifacts], verbs: [get, list, patch]}
{{- end }}

{{- if or (include "davit.hasCaches" .) (include "davit.hasInstances" .) .Values.apis.inferenceEndpointConfig }}
{{- $it := list . "operator" }}
{{- $name := include "davit.name" (list . "uninstall") }}
{{- $hook := dict "helm.sh/hook" "post-delete" "helm.sh/hook-delete-policy" "before-hook-creation,hook-succeeded" }}
apiVersion: v1
kind: ServiceAccount
metadata: {name: {{ $name }}, namespace: {{ .Release.Namespace | quote }}, annotations: {{ toJson $hook }}}
{{ include "davit.role" (list . "uninstall" "finalizers" .Values.watchNamespace (include "davit.rules.uninstall" .) $hook) }}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  annotations: {{ merge (dict "helm.sh/hook-weight" "1") $hook | toJson }}
spec:
  backoffLimit: 2
  template:
    spec:
      {{- $pod := omit (include "davit.pod" $it | fromYaml) "topologySpreadConstraints" }}
      {{- $container := omit (include "davit.container" $it | fromYaml) "readinessProbe" "livenessProbe" }}
      {{- $_ := set $container "args" (without (list "--remove-finalizers" (print "--watch-namespace=" .Values.watchNamespace)) "--watch-namespace=") }}
      {{- merge (dict "serviceAccountName" $name "restartPolicy" "Never" "containers" (list $container)) $pod | toYaml | nindent 6 }}
{{- end }}
