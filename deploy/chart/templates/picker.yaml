{{- if .Values.picker.enabled }}
{{- $gateway := list . "gateway" }}
apiVersion: v1
kind: Service
metadata: {{- include "davit.metadata" (list . "picker") | nindent 2 }}
spec:
  selector: {{- include "davit.selector" $gateway | nindent 4 }}
  ports: [{name: grpc-ext-proc, port: 9002, targetPort: picker, appProtocol: http2}]
{{- if .Values.networkPolicy.enabled }}
---
# The picker asks for no key, so only the named proxies may reach it.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {{- include "davit.metadata" (list . "picker") | nindent 2 }}
spec:
  podSelector:
    matchLabels: {{- include "davit.selector" $gateway | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - ports: [{port: inference}, {port: admin}]
    {{- if include "davit.hasGatewayApi" . }}
    # Those that Gateways' Services lead to.
    - ports: [{port: 20000, endPort: 29999}]
    {{- end }}
    - ports: [{port: picker}]
      {{- if not .Values.picker.peers }}{{ fail "picker.peers must name the proxies that may reach the picker" }}{{ end }}
      from: {{ toJson .Values.picker.peers }}
{{- end }}
{{- end }}
