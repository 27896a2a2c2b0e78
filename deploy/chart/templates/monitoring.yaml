{{- if .Values.serviceMonitor.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: podberth
  {{- include "podberth.metadata" . | nindent 2 }}
    {{- with .Values.serviceMonitor.labels }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
spec:
  selector:
    matchLabels:
      {{- include "podberth.selector" . | nindent 6 }}
  endpoints:
    - {port: admin, path: /metrics}
{{- end }}
{{- if .Values.alerts.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: podberth
  {{- include "podberth.metadata" . | nindent 2 }}
    {{- with .Values.alerts.labels }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
spec:
  groups:
    - name: podberth
      rules:
        - alert: PodberthDown
          expr: absent(podberth_view_stale)
          for: 5m
          labels: {severity: critical}
          annotations: {summary: "No podberth replica is up, so pods are left to the failure policy."}
        - alert: PodberthViewStale
          expr: podberth_view_stale == 1
          for: 10m
          labels: {severity: warning}
          annotations: {summary: "podberth cannot watch the cluster and answers from its last view."}
        - alert: PodberthCertificateExpiring
          expr: podberth_certificate_expiry_timestamp_seconds - time() < 7 * 86400
          for: 15m
          labels: {severity: warning}
          annotations: {summary: "podberth's certificate is missing, or expires within a week."}
        - alert: PodberthUndecided
          expr: sum(increase(podberth_reviews_total{outcome="panicked"}[15m])) + sum(increase(podberth_refusals_total{cause=~"busy|connections"}[15m])) > 0
          labels: {severity: warning}
          annotations: {summary: "podberth failed on a pod, or turned reviews away."}
        - alert: PodberthSlow
          expr: histogram_quantile(0.99, sum by (le) (rate(podberth_review_duration_seconds_bucket[5m]))) > 0.5
          for: 10m
          labels: {severity: warning}
          annotations: {summary: "One review in a hundred takes podberth over half a second."}
        - alert: PodberthClampWasWrong
          expr: sum by (outcome) (increase(podberth_clamped_pods_total{outcome=~"pending|killed"}[30m])) > 0
          labels: {severity: warning}
          annotations: {summary: "A pod that podberth shrank stayed Pending or ran out of memory. podberth audit names it."}
        - alert: PodberthSizingDidHarm
          expr: sum by (outcome) (increase(podberth_sizing_outcomes_total{outcome=~"cut_taken_back|lowered_and_killed|grown_and_waited"}[1h])) > 0
          labels: {severity: warning}
          annotations: {summary: "A learned size was wrong for a pod. podberth savings names its group."}
        - alert: PodberthNoLeader
          expr: max(podberth_leader) == 0
          for: 5m
          labels: {severity: warning}
          annotations: {summary: "No podberth replica holds the Lease, so no owner is told and no size is learnt."}
        - alert: PodberthAuditFindings
          expr: max by (kind) (podberth_audit_findings{kind=~"misplaced|trespassing|missing-toleration"}) > 0
          labels: {severity: warning}
          annotations: {summary: "Running pods break their policies. podberth audit names them."}
{{- end }}
{{- if (.Values.dashboard).enabled }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: podberth-dashboard
  {{- include "podberth.metadata" . | nindent 2 }}
    {{- merge (deepCopy .Values.dashboard.labels) (dict "grafana_dashboard" "1") | toYaml | nindent 4 }}
data:
  podberth.json: {{ .Files.Get "dashboard.json" | toJson }}
{{- end }}
