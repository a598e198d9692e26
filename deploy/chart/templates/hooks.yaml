{{/* A Job that runs the operator once, with an account of its own. Takes the root, a name, Helm's events, the flags, and
its rules by scope: "cluster", "served" or "own". */}}
{{- define "davit.hook" }}
{{- $root := .root }}
{{- $it := list $root "operator" }}
{{- $name := include "davit.name" (list $root .name) }}
{{- $hook := dict "helm.sh/hook" .events "helm.sh/hook-delete-policy" "before-hook-creation,hook-succeeded" }}
{{- $namespaces := dict "cluster" "" "served" $root.Values.watchNamespace "own" $root.Release.Namespace }}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: {{ $name }}, namespace: {{ $root.Release.Namespace | quote }}, annotations: {{ toJson $hook }}}
{{- range $scope, $rules := .rules }}
{{ include "davit.role" (list $root $.name $scope (get $namespaces $scope) $rules $hook) }}
{{- end }}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ $name }}
  namespace: {{ $root.Release.Namespace | quote }}
  annotations: {{ merge (dict "helm.sh/hook-weight" "1") $hook | toJson }}
spec:
  backoffLimit: 2
  {{- /* A Job cannot be changed, and `kubectl apply` of a rendered chart leaves this one behind. */}}
  ttlSecondsAfterFinished: 120
  template:
    spec:
      {{- $pod := omit (include "davit.pod" $it | fromYaml) "topologySpreadConstraints" }}
      {{- $container := omit (include "davit.container" $it | fromYaml) "readinessProbe" "livenessProbe" }}
      {{- $_ := set $container "args" (concat .flags (include "davit.scopeFlags" $root | fromYamlArray)) }}
      {{- merge (dict "serviceAccountName" $name "restartPolicy" "Never" "containers" (list $container)) $pod | toYaml | nindent 6 }}
{{- end }}

{{- define "davit.rules.prepare.tokens" -}}
- {apiGroups: [""], resources: [secrets], resourceNames: [{{ .Release.Name }}-metrics, {{ .Release.Name }}-agent], verbs: [patch]}
{{- end }}

{{- define "davit.rules.prepare.gateways" -}}
- {apiGroups: [apps], resources: [deployments/scale], resourceNames: [{{ include "davit.name" (list . "gateway") }}], verbs: [get, patch]}
{{- end }}

{{- define "davit.rules.cleanup.finalizers" -}}
- {apiGroups: [serving.kserve.io], resources: [localmodelcaches, localmodelnamespacecaches], verbs: [get, list, patch]}
- {apiGroups: [inference.sagemaker.aws.amazon.com], resources: [inferenceendpointconfigs], verbs: [get, list, patch]}
- {apiGroups: [worker.gpustack.ai], resources: [modelartifacts], verbs: [get, list, patch]}
{{- end }}

{{- define "davit.rules.cleanup.own" -}}
- {apiGroups: [apps], resources: [deployments], resourceNames: [{{ include "davit.name" (list . "operator") }}], verbs: [get]}
{{- end }}

{{- /*
Before an upgrade, the CRDs are brought up to date, and the operator takes over whatever the earlier chart held of the
tokens and the gateways' count. An operator for one namespace may not write CRDs, so there this runs at install too.
*/}}
{{- if or .Release.IsUpgrade (and .Values.installCRDs .Values.watchNamespace) }}
{{- $flags := list "--prepare" }}
{{- $own := list (include "davit.rules.prepare.tokens" .) }}
{{- $cluster := empty (include "davit.hasCaches" .) | ternary list $own }}
{{- if .Values.installCRDs }}
{{- $flags = concat $flags (include "davit.crdFlags" . | fromYamlArray) }}
{{- $cluster = without (append $cluster (include "davit.rules.crds" .)) "[]" }}
{{- end }}
{{- if include "davit.sizesGateways" . }}
{{- $flags = append $flags (print "--gateways=" (include "davit.name" (list . "gateway"))) }}
{{- $own = append $own (include "davit.rules.prepare.gateways" .) }}
{{- end }}
{{- $rules := dict "own" (join "\n" $own) }}
{{- with $cluster }}{{ $_ := set $rules "cluster" (join "\n" .) }}{{ end }}
{{- include "davit.hook" (dict "root" . "name" "prepare" "events" "pre-install,pre-upgrade" "flags" $flags "rules" $rules) }}
{{- end }}

{{- /* With the operator gone, nothing else would let an object that has Davit's finalizer be deleted. */}}
{{- if or (include "davit.hasCaches" .) (include "davit.hasInstances" .) .Values.apis.inferenceEndpointConfig }}
{{- $rules := dict "served" (include "davit.rules.cleanup.finalizers" .) "own" (include "davit.rules.cleanup.own" .) }}
{{- include "davit.hook" (dict "root" . "name" "cleanup" "events" "post-delete" "flags" (list "--remove-finalizers") "rules" $rules) }}
{{- end }}
