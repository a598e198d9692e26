{{- /*
Agents write to a folder of the node as root, which the strictest Pod Security level forbids. They have a namespace of
their own, so that Davit's can keep that level, and so that no node can read the gateway's keys. The operator
labels the nodes that need one, so there is none until a cache is made.
*/}}
{{- if include "davit.hasCaches" . }}
{{- $it := list . "agent" }}
{{- $space := include "davit.agentNamespace" . }}
{{- $name := include "davit.name" $it }}
{{- if and (ne (toString .Values.agent.createNamespace) "false") (ne $space .Release.Namespace) }}
apiVersion: v1
kind: Namespace
metadata:
  name: {{ $space | quote }}
  labels: {pod-security.kubernetes.io/enforce: privileged}
  # It says which commit each cache holds.
  annotations: {helm.sh/resource-policy: keep}
{{- end }}
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {{- include "davit.metadata" $it | nindent 2 }}
spec:
  selector:
    matchLabels: {{- include "davit.selector" $it | nindent 6 }}
  template:
    metadata: {{- include "davit.podMetadata" $it | nindent 6 }}
    spec:
      {{- include "davit.placement" $it | nindent 6 }}
      securityContext: {runAsUser: 0, seccompProfile: {type: RuntimeDefault}}
      volumes:
        - {name: models, hostPath: {path: {{ .Values.cache.path | quote }}, type: DirectoryOrCreate}}
        - {name: token, secret: {secretName: {{ $name }}}}
        - {{ include "davit.metricsVolume" . }}
      containers:
        - {{- include "davit.container" $it | nindent 10 }}
          ports: [{name: admin, containerPort: 8081}, {name: peers, containerPort: 8082}]
          volumeMounts:
            - {name: models, mountPath: {{ .Values.cache.path | quote }}}
            - {name: token, mountPath: /etc/davit, readOnly: true}
            - {{ include "davit.metricsMount" . }}
          args:
            - --admin-listen=:8081
            - {{ include "davit.metricsFlag" . }}
            - --peer-listen=:8082
            - --peer-token-file=/etc/davit/token
            - {{ print "--path=" .Values.cache.path | quote }}
            {{- range .Values.agent.args }}
            - {{ quote . }}
            {{- end }}
          env:
            - {name: NODE_NAME, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}
            - {name: POD_IP, valueFrom: {fieldRef: {fieldPath: status.podIP}}}
            {{- range $variable, $value := .Values.weights.env }}
            - {{ dict "name" $variable "value" (toString $value) | toJson }}
            {{- end }}
            {{- range .Values.agent.env }}
            - {{ toJson . }}
            {{- end }}
{{- end }}
