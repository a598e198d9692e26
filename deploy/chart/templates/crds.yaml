{{- /*
A CRD that something else installed, such as upstream's, is left alone. Davit's own are upgraded with the release and
kept when it is removed, since removing a CRD removes every object of its kind.
*/}}
{{- $files := list }}
{{- if and .Values.installCRDs .Values.apis.inferenceEndpointConfig }}
{{- $files = append $files "inferenceendpointconfigs" }}
{{- end }}
{{- if and .Values.installCRDs .Values.apis.variantAutoscaling }}
{{- $files = append $files "variantautoscalings" }}
{{- end }}
{{- if and .Values.installCRDs (include "davit.hasCaches" .) }}
{{- $files = concat $files (list "localmodelcaches" "localmodelnamespacecaches" "localmodelnodegroups" "localmodelnodes" "clusterstoragecontainers") }}
{{- end }}
{{- if and .Values.installCRDs (include "davit.hasInstances" .) }}
{{- $files = concat $files (list "instances" "instancetypes" "instancesshpublickeys" "instanceimagepullsecrets" "instancepersistentvolumes" "instancepersistentvolumetypes" "modelartifacts" "settings") }}
{{- end }}
{{- if and .Values.installCRDs .Values.apis.inferencePool }}
{{- $files = concat $files (list "inferencepools" "inferenceobjectives" "inferencemodelrewrites" "inferencemodels") }}
{{- /* The two CRDs of the experimental group exclude each other, so one that is there already decides. */}}
{{- $choices := dict "llmserverpools" "llmserverpools" "inferencepools" "alternative/inferencepools" }}
{{- $plural := .Values.experimentalPoolPlural }}
{{- range $name, $_ := $choices }}
{{- $present := lookup "apiextensions.k8s.io/v1" "CustomResourceDefinition" "" (print $name ".inference.networking.x-k8s.io") }}
{{- if dig "status" "acceptedNames" "kind" "" $present }}{{ $plural = $name }}{{ end }}
{{- end }}
{{- $files = append $files (get $choices $plural | required "experimentalPoolPlural is llmserverpools or inferencepools") }}
{{- end }}

{{- range $files }}
{{- $crd := $.Files.Get (print "definitions/" . ".yaml") | fromYaml }}
{{- $present := lookup $crd.apiVersion $crd.kind "" $crd.metadata.name }}
{{- $marks := dig "metadata" "annotations" dict $present }}
{{- $release := list (get $marks "meta.helm.sh/release-name") (get $marks "meta.helm.sh/release-namespace") }}
{{- if or (not $present) (deepEqual $release (list $.Release.Name $.Release.Namespace)) }}
---
{{ merge $crd (dict "metadata" (dict "annotations" (dict "helm.sh/resource-policy" "keep"))) | toYaml }}
{{- end }}
{{- end }}
