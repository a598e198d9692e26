{{- $it := list . "gateway" -}}
{{- $gateway := .Values.gateway -}}
apiVersion: apps/v1
kind: Deployment
metadata: {{- include "davit.metadata" $it | nindent 2 }}
spec:
  {{- /* A count here would be put back by every upgrade and every sync, whatever the load. */}}
  {{- if not (include "davit.sizesGateways" .) }}
  replicas: {{ $gateway.replicas }}
  {{- end }}
  strategy: {rollingUpdate: {maxSurge: 1, maxUnavailable: 0}}
  selector:
    matchLabels: {{- include "davit.selector" $it | nindent 6 }}
  template:
    metadata:
      {{- include "davit.podMetadata" $it | nindent 6 }}
        davit.dev/grants-hash: {{ toJson .Values.grants | sha256sum | quote }}
        davit.dev/sign-in-hash: {{ toJson $gateway.signIn | sha256sum | quote }}
    spec:
      {{- include "davit.pod" $it | nindent 6 }}
      {{- /* The rest is for delivering the spool, or passing it to another gateway. */}}
      terminationGracePeriodSeconds: {{ add $gateway.drainDelaySeconds $gateway.drainTimeoutSeconds 300 }}
      volumes:
        - {name: grants, configMap: {name: {{ include "davit.name" (list . "operator") }}}}
        - {name: spool, emptyDir: {}}
        - {{ include "davit.metricsVolume" . }}
        {{- range $index, $secret := $gateway.tlsSecrets }}
        - {name: tls-{{ $index }}, secret: {secretName: {{ $secret | quote }}}}
        {{- end }}
      containers:
        - {{- include "davit.container" $it | nindent 10 }}
          ports:
            - {name: inference, containerPort: 8080}
            - {name: admin, containerPort: 8081}
            {{- if .Values.picker.enabled }}
            - {name: picker, containerPort: 9002}
            {{- end }}
          env:
            - {name: POD_IP, valueFrom: {fieldRef: {fieldPath: status.podIP}}}
            - {name: POD_NAME, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
            - {name: POD_UID, valueFrom: {fieldRef: {fieldPath: metadata.uid}}}
            {{- with .Values.defaultS3Uri }}
            - {name: TLS_CERTIFICATE_OUTPUT_S3URI, value: {{ quote . }}}
            {{- end }}
            {{- range $gateway.env }}
            - {{ toJson . }}
            {{- end }}
          volumeMounts:
            - {name: grants, mountPath: /etc/davit, readOnly: true}
            - {name: spool, mountPath: /spool}
            - {{ include "davit.metricsMount" . }}
            {{- range $index, $_ := $gateway.tlsSecrets }}
            - {name: tls-{{ $index }}, mountPath: /tls/{{ $index }}, readOnly: true}
            {{- end }}
          args:
            - --listen=:8080
            - --admin-listen=:8081
            - {{ include "davit.metricsFlag" . }}
            - --grants=/etc/davit/grants.yaml
            - --spool-dir=/spool
            - --spool-size={{ $gateway.spoolSize }}
            - --peers=app.kubernetes.io/instance={{ .Release.Name }},app.kubernetes.io/component=gateway
            - --drain-delay={{ $gateway.drainDelaySeconds }}s
            - --drain-timeout={{ $gateway.drainTimeoutSeconds }}s
            {{- if not .Values.apis.inferenceEndpointConfig }}
            - --no-endpoints
            {{- end }}
            {{- if not .Values.apis.inferencePool }}
            - --no-pools
            {{- end }}
            {{- if not .Values.apis.variantAutoscaling }}
            - --no-variants
            {{- end }}
            {{- if not (include "davit.hasGatewayApi" .) }}
            - --no-gateway-api
            {{- end }}
            {{- if .Values.picker.enabled }}
            - --picker-listen=:9002
            {{- if .Values.picker.tls }}
            - --picker-tls
            {{- end }}
            {{- end }}
            {{- with .Values.watchNamespace }}
            - --watch-namespace={{ . }}
            {{- end }}
            {{- if not $gateway.auth }}
            - --no-auth
            {{- end }}
            {{- if ($gateway.signIn | default dict).issuers }}
            - --sign-in=/etc/davit/sign-in.yaml
            {{- end }}
            {{- range $type, $price := .Values.instancePrices }}
            - {{ printf "--instance-price=%s=%v" (trimAll "*" $type) $price | quote }}
            {{- end }}
            {{- range $gateway.corsOrigins }}
            - {{ print "--cors-origin=" . | quote }}
            {{- end }}
            {{- if $gateway.accessLog }}
            - --access-log=-
            {{- end }}
            {{- range $index, $_ := $gateway.tlsSecrets }}
            - --tls-cert=/tls/{{ $index }}/tls.crt
            - --tls-key=/tls/{{ $index }}/tls.key
            {{- end }}
            {{- range $gateway.args }}
            - {{ quote . }}
            {{- end }}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "davit.metadata" $it | nindent 2 }}
  annotations: {{ toJson $gateway.service.annotations }}
spec:
  type: {{ $gateway.service.type }}
  ipFamilyPolicy: {{ $gateway.service.ipFamilyPolicy | default "PreferDualStack" }}
  {{- with $gateway.service.loadBalancerClass }}
  loadBalancerClass: {{ quote . }}
  {{- end }}
  selector: {{- include "davit.selector" $it | nindent 4 }}
  ports:
    {{- $port := $gateway.service.port | default (empty $gateway.tlsSecrets | ternary 80 443) | int }}
    - {name: {{ empty $gateway.tlsSecrets | ternary "http" "https" }}, port: {{ $port }}, targetPort: inference}
    {{- if ne $port 443 }}
    - {name: endpoints-tls, port: 443, targetPort: inference}
    {{- end }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {{- include "davit.metadata" $it | nindent 2 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- include "davit.selector" $it | nindent 6 }}
