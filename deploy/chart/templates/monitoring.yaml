{{- if .Values.monitoring.dashboard }}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: {{ .Release.Name }}-dashboard, namespace: {{ .Release.Namespace | quote }}, labels: {grafana_dashboard: "1"}}
data:
  davit.json: {{ .Files.Get "monitoring/dashboard.json" | quote }}
{{- end }}

{{- if .Values.monitoring.prometheusOperator }}
{{- $metadata := dict "name" .Release.Name "namespace" .Release.Namespace "labels" .Values.monitoring.labels }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata: {{ toJson $metadata }}
spec: {{ .Files.Get "monitoring/alerts.yaml" | fromYaml | toJson }}
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata: {{ toJson $metadata }}
spec:
  namespaceSelector: {matchNames: [{{ .Release.Namespace | quote }}, {{ include "davit.agentNamespace" . | quote }}]}
  selector: {matchLabels: {app.kubernetes.io/name: davit, app.kubernetes.io/instance: {{ .Release.Name | quote }}}}
  # The label "namespace" is the endpoint's, and not that of Davit's pod.
  podMetricsEndpoints:
    - port: admin
      honorLabels: true
      authorization: {credentials: {name: {{ .Release.Name }}-metrics, key: token}}
{{- end }}
