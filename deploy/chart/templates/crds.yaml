{{- /*
A CRD that something else installed, such as upstream's, is left alone. Davit's own are upgraded with the release and
kept when it is removed, since removing a CRD removes every object of its kind.
*/}}
{{- if and .Values.installCRDs .Values.apis.inferenceEndpointConfig }}
{{- $crd := .Files.Get "definitions/inferenceendpointconfigs.yaml" | fromYaml }}
{{- $present := lookup $crd.apiVersion $crd.kind "" $crd.metadata.name }}
{{- $marks := dig "metadata" "annotations" dict $present }}
{{- $release := list (get $marks "meta.helm.sh/release-name") (get $marks "meta.helm.sh/release-namespace") }}
{{- if or (not $present) (deepEqual $release (list .Release.Name .Release.Namespace)) }}
{{- $_ := set $crd.metadata "annotations" (dict "helm.sh/resource-policy" "keep") }}
{{ toYaml $crd }}
{{- end }}
{{- end }}
