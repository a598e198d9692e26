{{- $it := list . "operator" -}}
apiVersion: v1
kind: ConfigMap
metadata: {{- include "davit.metadata" $it | nindent 2 }}
data:
  grants.yaml: {{ toJson .Values.grants | quote }}
  sign-in.yaml: {{ toYaml .Values.gateway.signIn | quote }}
---
apiVersion: apps/v1
kind: Deployment
metadata: {{- include "davit.metadata" $it | nindent 2 }}
spec:
  replicas: {{ .Values.operator.replicas }}
  selector:
    matchLabels: {{- include "davit.selector" $it | nindent 6 }}
  template:
    metadata:
      {{- include "davit.podMetadata" $it | nindent 6 }}
        davit.dev/grants-hash: {{ toJson .Values.grants | sha256sum | quote }}
    spec:
      {{- include "davit.pod" $it | nindent 6 }}
      volumes:
        - {name: grants, configMap: {name: {{ include "davit.name" $it }}}}
        {{- /* The operator makes this Secret itself. */}}
        - {name: metrics, secret: {secretName: {{ .Release.Name }}-metrics, optional: true}}
      containers:
        - {{- include "davit.container" $it | nindent 10 }}
          ports: [{name: admin, containerPort: 8081}]
          volumeMounts:
            - {name: grants, mountPath: /etc/davit, readOnly: true}
            - {{ include "davit.metricsMount" . }}
          args:
            - --admin-listen=:8081
            - {{ include "davit.metricsFlag" . }}
            - --grants=/etc/davit/grants.yaml
            - --helper-image={{ include "davit.image" . }}
            {{- include "davit.scopeFlags" . | nindent 12 }}
            {{- if and .Values.installCRDs (not .Values.watchNamespace) }}
            {{- include "davit.crdFlags" . | nindent 12 }}
            {{- end }}
            {{- if .Values.gateway.auth }}
            - --first-key
            {{- end }}
            - --job-namespace={{ .Values.cache.jobNamespace }}
            - --gateways={{ include "davit.name" (list . "gateway") }}
            - --min-gateways={{ .Values.gateway.replicas }}
            - --max-gateways={{ .Values.gateway.maxReplicas }}
            {{- if not (include "davit.hasGatewayApi" .) }}
            - --no-gateway-api
            {{- end }}
            {{- with (.Values.gatewayApi).service }}
            - --gateway-service-type={{ .type | default "ClusterIP" }}
            {{- with .loadBalancerClass }}
            - {{ print "--gateway-load-balancer-class=" . | quote }}
            {{- end }}
            {{- range $name, $value := .annotations }}
            - {{ print "--gateway-service-annotation=" $name "=" $value | quote }}
            {{- end }}
            {{- end }}
            {{- with .Values.operator.nodeWaitSeconds }}
            - --node-wait={{ . }}s
            {{- end }}
            {{- with .Values.dns.publicAddress }}
            - {{ print "--public-address=" . | quote }}
            {{- end }}
            {{- with .Values.dns.server }}
            - {{ print "--dns-server=" . | quote }}
            {{- end }}
            {{- if .Values.customServiceAccounts }}
            - --custom-service-accounts
            {{- end }}
            {{- with .Values.weights.storePath }}
            - {{ print "--store-path=" . | quote }}
            {{- end }}
            - {{ print "--cache-path=" .Values.cache.path | quote }}
            {{- /* An upgrade with --reuse-values may lack any of these, and the operator has the same defaults. */}}
            {{- with (.Values.compileCache).path }}
            - {{ print "--compile-cache-path=" . | quote }}
            {{- end }}
            {{- with (.Values.compileCache).limit }}
            - {{ print "--compile-cache-limit=" . | quote }}
            {{- end }}
            {{- if eq (toString (.Values.compileCache).enabled) "false" }}
            - --no-compile-cache
            {{- end }}
            {{- range $name, $value := .Values.weights.env }}
            - {{ print "--helper-env=" $name "=" (toString $value) | quote }}
            {{- end }}
            {{- range $type, $labels := .Values.instanceTypes }}
            {{- $pairs := list }}
            {{- range $name, $value := $labels }}{{ $pairs = append $pairs (print $name "=" (toString $value)) }}{{ end }}
            - {{ print "--instance-type=" $type ":" (join "," $pairs) | quote }}
            {{- end }}
            {{- if .Values.networkPolicy.enabled }}
            - {{ print "--engine-peers=" (toJson .Values.networkPolicy.peers) | quote }}
            {{- else }}
            - --no-network-policy
            {{- end }}
          {{- $variables := .Values.operator.env }}
          {{- range $name, $value := .Values.weights.env }}
          {{- $variables = prepend $variables (dict "name" $name "value" (toString $value)) }}
          {{- end }}
          {{- with .Values.defaultS3Uri }}
          {{- $variables = prepend $variables (dict "name" "TLS_CERTIFICATE_OUTPUT_S3URI" "value" .) }}
          {{- end }}
          env: {{ toJson $variables }}
