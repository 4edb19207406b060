{{/* What both charts are made of. Each takes (dict "root" $ "name" COMPONENT …). */}}

{{/*
The name, if a Service may have it and it has at most `limit` characters. Otherwise its start and a
hash of the whole. The hub shortens the name of an estimator's Service in the same way.
*/}}
{{- define "restow.validName" -}}
{{- $valid := regexReplaceAll "^([0-9])" .name "restow-${1}" | replace "." "-" }}
{{- if and (eq $valid .name) (le (len .name) .limit) }}
{{- .name }}
{{- else }}
{{- printf "%s-%s" (trunc (int (sub .limit 9)) $valid) (sha256sum .name | trunc 8) }}
{{- end }}
{{- end }}

{{/* etcd is a StatefulSet, whose pods get a label of its name and 11 more characters. */}}
{{- define "restow.name" -}}
{{ include "restow.validName" (dict "name" (printf "%s-%s" .root.Release.Name .name) "limit" (ternary 52 63 (eq .name "etcd"))) }}
{{- end }}

{{/*
The Secrets that Karmada's installer made for the component (scheduler, descheduler or estimator), as
JSON: `kubeconfig` for the hub and `tls` for gRPC. It is empty without karmada.installer.
*/}}
{{- define "restow.karmadaSecrets" -}}
{{- $karmada := .root.Values.karmada | default dict }}
{{- $prefix := $karmada.name | default "karmada" | toString }}
{{- $config := dict "name" (printf "karmada-%s-config" .name) "key" "karmada.config" }}
{{- $keys := dict "ca.crt" "ca.crt" "tls.crt" "karmada.crt" "tls.key" "karmada.key" }}
{{- $tls := dict "name" "karmada-cert" "keys" $keys }}
{{- $installer := $karmada.installer | default "" | toString }}
{{- if eq $installer "manifests" }}
{{- $tls = ternary "karmada-scheduler-estimator-cert" (printf "karmada-%s-scheduler-estimator-client-cert" .name) (eq .name "estimator") }}
{{- else if eq $installer "helm" }}
{{- $config = dict "name" (printf "%s-kubeconfig" $prefix) "key" "kubeconfig" }}
{{- $_ := set $tls "name" (printf "%s-cert" $prefix) }}
{{- $_ := set $keys "ca.crt" "server-ca.crt" }}
{{- else if eq $installer "operator" }}
{{- $prefix = ternary $prefix (printf "%s-karmada" $prefix) (contains "karmada" $prefix) }}
{{- $_ := set $config "name" (printf "%s-%s-config" $prefix .name) }}
{{- $_ := set $tls "name" (printf "%s-cert" $prefix) }}
{{- else if not (has $installer (list "" "karmadactl")) }}
{{- fail "karmada.installer: write manifests, helm, operator or karmadactl" }}
{{- end }}
{{- toJson (ternary dict (dict "kubeconfig" $config "tls" $tls) (empty $installer)) }}
{{- end }}

{{- define "restow.selector" -}}
app.kubernetes.io/instance: {{ .root.Release.Name | quote }}
app.kubernetes.io/component: {{ .name }}
{{- end }}

{{- define "restow.labels" -}}
app.kubernetes.io/name: restow
app.kubernetes.io/version: {{ .root.Chart.AppVersion | quote }}
{{ include "restow.selector" . }}
{{- end }}

{{- define "restow.metadata" -}}
metadata:
  name: {{ .fullName | default (include "restow.name" .) | quote }}
  namespace: {{ .root.Release.Namespace | quote }}
  labels: {{- include "restow.labels" . | nindent 4 }}
{{- end }}

{{/*
A pod of one container. Takes command, resources, and optionally image, account, ports, probes,
secrets and configMaps, which map a folder under /etc/restow to an object's name, and readAtStart,
whose change restarts the pod. In place of its name, a Secret can be a dict of name and keys, which
maps each file to its key. No other key is then mounted: Karmada's Secrets also hold its CA's key.
*/}}
{{- define "restow.pod" -}}
{{- $values := .root.Values -}}
metadata:
  labels: {{- include "restow.labels" . | nindent 4 }}
  {{- with .readAtStart }}
  annotations: {checksum/files: {{ toJson . | sha256sum | quote }}}
  {{- end }}
spec:
  automountServiceAccountToken: {{ not (empty .account) }}
  {{- with .account }}
  serviceAccountName: {{ quote . }}
  {{- end }}
  restartPolicy: {{ .restartPolicy | default "Always" }}
  enableServiceLinks: false
  {{- with $values.pod }}
  {{- toYaml . | nindent 2 }}
  {{- end }}
  securityContext:
    runAsNonRoot: true
    runAsUser: 65532
    runAsGroup: 65532
    fsGroup: 65532
    seccompProfile: {type: RuntimeDefault}
  topologySpreadConstraints:
    - maxSkew: 1
      topologyKey: kubernetes.io/hostname
      whenUnsatisfiable: ScheduleAnyway
      labelSelector:
        matchLabels: {{- include "restow.selector" . | nindent 10 }}
  containers:
    - name: {{ .name }}
      image: {{ .image | default (printf "%s:%s" $values.image.repository ($values.image.tag | default .root.Chart.AppVersion)) | quote }}
      command: {{- toYaml .command | nindent 8 }}
      env:
        - {name: POD_IP, valueFrom: {fieldRef: {fieldPath: status.podIP}}}
        - {name: POD_NAME, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
      ports:
        {{- range $name, $port := .ports }}
        - {name: {{ $name }}, containerPort: {{ $port }}}
        {{- end }}
      {{- with .probes }}
      {{- toYaml . | nindent 6 }}
      {{- end }}
      resources: {{- toYaml .resources | nindent 8 }}
      securityContext:
        allowPrivilegeEscalation: false
        readOnlyRootFilesystem: true
        capabilities:
          drop: [ALL]
          {{- with .capabilities }}
          add: {{ toJson . }}
          {{- end }}
      volumeMounts:
        {{- range $folder, $_ := merge (dict) (.secrets | default dict) (.configMaps | default dict) }}
        - {name: {{ $folder }}, mountPath: /etc/restow/{{ $folder }}, readOnly: true}
        {{- end }}
        {{- with .dataPath }}
        - {name: data, mountPath: {{ . }}}
        {{- end }}
  volumes:
    {{- range $folder, $secret := .secrets }}
    - name: {{ $folder }}
      secret:
        defaultMode: 288
        {{- if kindIs "map" $secret }}
        secretName: {{ quote $secret.name }}
        items:
          {{- range $file, $key := $secret.keys }}
          - {key: {{ quote $key }}, path: {{ $file }}}
          {{- end }}
        {{- else }}
        secretName: {{ quote $secret }}
        {{- end }}
    {{- end }}
    {{- range $folder, $name := .configMaps }}
    - {name: {{ $folder }}, configMap: {name: {{ quote $name }}}}
    {{- end }}
{{- end }}

{{/* A Deployment with its budget and NetworkPolicy. Also takes replicas and ingress. */}}
{{- define "restow.deployment" }}
---
apiVersion: apps/v1
kind: Deployment
{{ include "restow.metadata" . }}
spec:
  replicas: {{ .replicas }}
  selector:
    matchLabels: {{- include "restow.selector" . | nindent 6 }}
  template: {{- include "restow.pod" . | nindent 4 }}
{{ include "restow.guards" . }}
{{- end }}

{{- define "restow.guards" }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
{{ include "restow.metadata" . }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- include "restow.selector" . | nindent 6 }}
{{- if .root.Values.networkPolicy.enabled }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
{{ include "restow.metadata" . }}
spec:
  podSelector:
    matchLabels: {{- include "restow.selector" . | nindent 6 }}
  policyTypes: [Ingress]
  ingress: {{- toYaml (.ingress | default list) | nindent 4 }}
{{- end }}
{{- end }}

{{/* One of Restow's services. Takes settings (its part of the values) and flags. */}}
{{- define "restow.service" }}
{{- $values := .root.Values }}
{{- $usual := list "--metrics-bind-address=[$(POD_IP)]:8080" "--health-probe-bind-address=[$(POD_IP)]:10351" "--logging-format=json" }}
{{- $health := dict "httpGet" (dict "path" "/healthz" "port" "health") "timeoutSeconds" 10 "failureThreshold" 6 }}
{{- $ready := dict "httpGet" (dict "path" "/readyz" "port" "health") "timeoutSeconds" 5 "periodSeconds" 5 }}
{{- $metrics := dict "ports" (list (dict "port" "metrics")) "from" $values.networkPolicy.metricsFrom }}
{{- include "restow.deployment" (merge (dict
  "command" (concat (list "restow" .name) $usual .flags .settings.flags)
  "replicas" (toString .settings.replicas)
  "resources" .settings.resources
  "ports" (dict "metrics" 8080 "health" 10351)
  "probes" (dict "livenessProbe" $health "readinessProbe" $ready)
  "ingress" (append (.ingress | default list) $metrics)) .) }}
---
apiVersion: v1
kind: Service
{{ include "restow.metadata" (dict "root" .root "name" .name "fullName" (include "restow.name" (dict "root" .root "name" (printf "%s-metrics" .name)))) }}
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {{- include "restow.selector" . | nindent 4 }}
  ports: [{name: metrics, port: 8080, targetPort: metrics}]
{{- if $values.serviceMonitor.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
{{ include "restow.metadata" . }}
  {{- with $values.serviceMonitor.labels }}
  {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  selector:
    matchLabels: {{- include "restow.selector" . | nindent 6 }}
  endpoints:
    - port: metrics
      relabelings: [{action: replace, targetLabel: job, replacement: restow-{{ .name }}}]
{{- end }}
{{- end }}

{{/* A certificate from cert-manager, in the Secret of the same name. Takes issuer and spec. */}}
{{- define "restow.certificate" }}
---
apiVersion: cert-manager.io/v1
kind: Certificate
{{ include "restow.metadata" . }}
spec:
  secretName: {{ include "restow.name" . | quote }}
  issuerRef: {{ toJson .issuer }}
  {{- toYaml (merge .spec (dict "privateKey" (dict "algorithm" "ECDSA"))) | nindent 2 }}
{{- end }}

{{/* The names by which a Service is called inside its cluster. Takes service. */}}
{{- define "restow.hosts" -}}
{{- $short := printf "%s.%s.svc" .service .root.Release.Namespace -}}
{{ toJson (list $short (printf "%s.cluster.local" $short)) }}
{{- end }}

{{/* A Service that callers use. Takes fullName, port and settings (type and annotations). */}}
{{- define "restow.entrance" }}
---
apiVersion: v1
kind: Service
{{ include "restow.metadata" . }}
  annotations: {{ toJson .settings.annotations }}
spec:
  type: {{ quote .settings.type }}
  selector: {{- include "restow.selector" . | nindent 4 }}
  ports: [{name: tls, port: {{ .port }}}]
{{- end }}
