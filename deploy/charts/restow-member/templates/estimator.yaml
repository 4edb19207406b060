{{- with .Values.estimator }}
{{- if .enabled }}
{{- $it := dict "root" $ "name" "estimator" }}
{{- $name := include "restow.name" $it }}
{{- $cluster := required "clusterName: give the member's name on the hub" $.Values.clusterName }}
{{- $service := printf "karmada-scheduler-estimator-%s" $cluster }}
{{- $secrets := dict "tls" (.tls.secret | default $name) }}
{{- $configMaps := dict }}
{{- $flags := list
  (printf "--cluster-name=%s" $cluster)
  "--server-port=10352"
  "--bind-address=$(POD_IP)"
  "--grpc-auth-cert-file=/etc/restow/tls/tls.crt"
  "--grpc-auth-key-file=/etc/restow/tls/tls.key"
  "--grpc-client-ca-file=/etc/restow/tls/ca.crt" }}

{{- if not .tls.secret }}
{{- $hosts := include "restow.hosts" (dict "root" $ "service" $service) | fromJsonArray }}
{{- $spec := dict "dnsNames" (concat $hosts .tls.dnsNames) "ipAddresses" .tls.ipAddresses "usages" (list "digital signature" "server auth") }}
{{- $_ := required "estimator.tls: give a secret, or an issuer of cert-manager" .tls.issuer.name }}
{{- include "restow.certificate" (merge (dict "issuer" .tls.issuer "spec" $spec) $it) }}
{{- end }}

{{- if .kubeconfigSecret }}
{{- $_ := set $secrets "member" .kubeconfigSecret }}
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
  "account" (ternary "" $name (not (empty .kubeconfigSecret)))
  "secrets" $secrets
  "configMaps" $configMaps
  "readAtStart" .nodePools
  "ports" (dict "grpc" 10352)
  "ingress" (list (dict "ports" (list (dict "port" "grpc")) "from" .service.from))) $it) }}
{{- include "restow.entrance" (merge (dict "fullName" $service "port" 10352 "settings" .service) $it) }}
{{- end }}
{{- end }}
