{{- /*
A first key, so that a new install can be used and is never open. It is made by a hook that runs only at install, so an
upgrade neither replaces it nor undoes its revocation, and like any other key it outlasts an uninstall.
*/}}
{{- $name := printf "%s-first-token" .Release.Name }}
{{- if and .Values.gateway.auth (not (lookup "v1" "Secret" .Release.Namespace $name)) }}
{{- $id := randAlphaNum 32 | sha256sum | trunc 12 }}
{{- $token := printf "dvt-%s-%s" $id (randAlphaNum 48) }}
{{- $key := dict "id" $id "team" "admin" "tokenSha256" (sha256sum $token) "created" (dateInZone "2006-01-02T15:04:05Z" now "UTC") }}
apiVersion: v1
kind: Secret
metadata:
  name: davit-key-{{ $id }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {davit.dev/key: "true"}
  annotations: {helm.sh/hook: pre-install}
data:
  format: {{ "1" | b64enc }}
  key: {{ toJson $key | b64enc }}
---
apiVersion: v1
kind: Secret
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  annotations: {helm.sh/hook: pre-install}
data:
  token: {{ b64enc $token }}
{{- end }}
