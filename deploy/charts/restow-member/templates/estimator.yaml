{{- with .Values.estimator }}
{{- if .enabled }}
{{- $it := dict "root" $ "name" "estimator" }}
{{- $name := include "restow.name" $it }}
{{- $cluster := required "clusterName: give the member's name on the hub" $.Values.clusterName }}
{{- if kindIs "float64" $cluster }}
{{- fail "clusterName: put it in quotes, since YAML reads it as a number" }}
{{- end }}
{{- $cluster = toString $cluster }}
{{- if not (regexMatch "^[a-z0-9]([-a-z0-9]{0,46}[a-z0-9])?$" $cluster) }}
{{- fail (printf "clusterName: %q is not a name of up to 48 of a-z, 0-9 and -" $cluster) }}
{{- end }}
{{- $service := include "restow.validName" (dict "name" (printf "karmada-scheduler-estimator-%s" $cluster) "limit" 63) }}
{{- $theirs := include "restow.karmadaSecrets" $it | fromJson }}
{{- $tls := .tls.secret | default (ternary $theirs.tls "" (empty .tls.issuer)) }}
{{- $secrets := dict "tls" ($tls | default $name) }}
{{- $configMaps := dict }}
{{- $flags := list
  (printf "--cluster-name=%s" $cluster)
  "--server-port=10352"
  "--bind-address=$(POD_IP)"
  "--grpc-auth-cert-file=/etc/restow/tls/tls.crt"
  "--grpc-auth-key-file=/etc/restow/tls/tls.key"
  "--grpc-client-ca-file=/etc/restow/tls/ca.crt" }}

{{- if not $tls }}
{{- $hosts := include "restow.hosts" (dict "root" $ "service" $service) | fromJsonArray }}
{{- $spec := dict "dnsNames" (concat $hosts .tls.dnsNames) "ipAddresses" .tls.ipAddresses "usages" (list "digital signature" "server auth") }}
{{- $_ := required "estimator.tls: give a secret, or an issuer of cert-manager" .tls.issuer.name }}
{{- include "restow.certificate" (merge (dict "issuer" .tls.issuer "spec" $spec) $it) }}
{{- end }}

{{- if .kubeconfigSecret }}
{{- $_ := set $secrets "member" (dict "name" .kubeconfigSecret "keys" (dict "kubeconfig" (.kubeconfigKey | default "kubeconfig"))) }}
{{- else if $theirs }}
{{- $secret := printf "%s-kubeconfig" $cluster }}
{{- $_ := set $secrets "member" (dict "name" $secret "keys" (dict "kubeconfig" $secret)) }}
{{- end }}
{{- if $secrets.member }}
{{- $flags = append $flags "--kubeconfig=/etc/restow/member/kubeconfig" }}
{{- end }}

{{- if .nodePools }}
{{- $_ := set $configMaps "pools" $name }}
{{- $flags = append $flags "--node-pools=/etc/restow/pools/pools.yaml" }}
---
apiVersion: v1
kind: ConfigMap
{{ include "restow.metadata" $it }}
data:
  pools.yaml: |
    {{- range .nodePools }}
    ---
    {{- toYaml . | nindent 4 }}
    {{- end }}
{{- end }}

{{- include "restow.service" (merge (dict
  "settings" .
  "flags" $flags
  "account" (ternary "" $name (hasKey $secrets "member"))
  "secrets" $secrets
  "configMaps" $configMaps
  "readAtStart" .nodePools
  "ports" (dict "grpc" 10352)
  "ingress" (list (dict "ports" (list (dict "port" "grpc")) "from" .service.from))) $it) }}
{{- include "restow.entrance" (merge (dict "fullName" $service "port" 10352 "settings" .service) $it) }}
{{- end }}
{{- end }}
