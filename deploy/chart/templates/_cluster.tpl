{{/* What depends on the cluster, or on a parent chart. */}}

{{- define "cachelet.onOpenShift" -}}
{{- if .Capabilities.APIVersions.Has "security.openshift.io/v1" }}true{{ end }}
{{- end }}

{{/* Vendors add to the version, as in v1.32.3-eks-bc803b4 and v1.33.1+k3s1. Upstream's tags have no such part. */}}
{{- define "cachelet.defaultKubeSchedulerImage" -}}
{{- $version := semver .Capabilities.KubeVersion.Version }}
{{- $prerelease := regexFind `^-(alpha|beta|rc)\.[0-9]+` (print "-" $version.Prerelease) }}
{{- $registry := get (.Values.global | default dict) "imageRegistry" | default "registry.k8s.io" | trimSuffix "/" }}
{{- printf "%s/kube-scheduler:v%d.%d.%d%s" $registry $version.Major $version.Minor $version.Patch $prerelease }}
{{- end }}

{{/* Charts differ on whether a global pull secret is a name or a map, so both are taken. */}}
{{- define "cachelet.pullSecrets" -}}
{{- $secrets := .Values.image.pullSecrets | default list }}
{{- $global := get (.Values.global | default dict) "imagePullSecrets" }}
{{- range kindIs "slice" $global | ternary $global list }}
{{- $secrets = append $secrets (kindIs "string" . | ternary (dict "name" .) .) }}
{{- end }}
{{- with $secrets }}{{ toYaml (uniq .) }}{{ end }}
{{- end }}

{{/* What comes before our keys in the values of the release: nothing, or "alias." in a subchart. */}}
{{- define "cachelet.valuesPrefix" -}}
{{- range splitList "/charts/" (dir .Template.BasePath) | rest }}{{ . }}.{{ end }}
{{- end }}
