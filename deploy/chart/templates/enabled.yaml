{{- /* Helm renders nothing of a subchart whose condition is false, so here the value would be ignored. */}}
{{- if eq (toString .Values.enabled) "false" }}
{{- with include "cachelet.valuesPrefix" . }}
{{- fail (printf "%senabled: to turn this subchart off, add `condition: %s.enabled` to its entry in the parent's Chart.yaml" . $.Chart.Name) }}
{{- else }}
{{- fail "enabled: this is only for a subchart, whose parent names it as a condition. To uninstall, see `helm get notes`" }}
{{- end }}
{{- end }}
