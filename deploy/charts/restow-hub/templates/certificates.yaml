{{- /* Three CAs, so that a certificate for the hub opens neither etcd nor an estimator. */}}
{{- $plane := .Values.controlPlane }}
{{- $client := list "digital signature" "client auth" }}
{{- $both := list "digital signature" "client auth" "server auth" }}
{{- $leaves := dict }}

{{- $karmadaHasOne := and (.Values.karmada | default dict).installer (not .Values.estimatorClient.issuer) }}
{{- if not (or .Values.estimatorClient.secret $karmadaHasOne) }}
{{- $_ := set $leaves "estimators" (dict "estimator-client" (dict "commonName" "restow-hub" "usages" $client)) }}
{{- end }}

{{- if and (eq .Values.mode "standalone") $plane.certManager }}
{{- $hosts := include "restow.hosts" (dict "root" $ "service" (include "restow.name" (dict "root" $ "name" "apiserver"))) | fromJsonArray }}
{{- $etcd := printf "%s.%s.svc" (include "restow.name" (dict "root" $ "name" "etcd")) .Release.Namespace }}
{{- $masters := dict "organizations" (list "system:masters") }}
{{- $hub := dict
  "apiserver" (dict "dnsNames" (concat $hosts $plane.apiserver.dnsNames (list "localhost")) "ipAddresses" $plane.apiserver.ipAddresses "usages" (list "digital signature" "server auth"))
  "tokens" (dict "commonName" "restow:tokens" "usages" (list "digital signature") "privateKey" (dict "rotationPolicy" "Never"))
  "admin" (dict "commonName" "restow:admin" "subject" $masters "usages" $client)
  "controllers" (dict "commonName" "system:kube-controller-manager" "usages" $client) }}
{{- range list "scheduler" "descheduler" "propagator" }}
{{- /* The user is the service account whose role `restow install` adds. */}}
{{- $_ := set $hub . (dict "commonName" (printf "system:serviceaccount:karmada-system:restow-%s" .) "usages" $client) }}
{{- end }}
{{- $_ := set $leaves "hub" $hub }}
{{- $_ := set $leaves "storage" (dict
  "etcd" (dict "dnsNames" (list $etcd (printf "*.%s" $etcd)) "usages" $both)
  "etcd-client" (dict "commonName" "kube-apiserver" "usages" $client)) }}
{{- end }}

{{- $root := dict "root" $ "name" "root" }}
{{- $needsRoot := false }}
{{- range $authority, $specs := $leaves }}
{{- $issuer := dict "name" (include "restow.name" (dict "root" $ "name" $authority)) }}
{{- if and (eq $authority "estimators") $.Values.estimatorClient.issuer }}
{{- $issuer = $.Values.estimatorClient.issuer }}
{{- else }}
{{- $needsRoot = true }}
{{- $ca := dict "root" $ "name" (printf "%s-ca" $authority) }}
{{- $spec := dict "isCA" true "commonName" (printf "restow-%s" $authority) "duration" "87600h" "privateKey" (dict "rotationPolicy" "Never") }}
{{- include "restow.certificate" (merge (dict "issuer" (dict "name" (include "restow.name" $root)) "spec" $spec) $ca) }}
---
apiVersion: cert-manager.io/v1
kind: Issuer
{{ include "restow.metadata" (dict "root" $ "name" $authority) }}
spec:
  ca: {secretName: {{ include "restow.name" $ca | quote }}}
{{- end }}
{{- range $name, $spec := $specs }}
{{- include "restow.certificate" (dict "root" $ "name" $name "issuer" $issuer "spec" $spec) }}
{{- end }}
{{- end }}

{{- if $needsRoot }}
---
apiVersion: cert-manager.io/v1
kind: Issuer
{{ include "restow.metadata" $root }}
spec:
  selfSigned: {}
{{- end }}
