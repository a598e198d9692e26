groups:
  - name: davit
    rules:
      - alert: DavitRequestsFailing
        expr: >-
          sum by (namespace, endpoint) (rate(davit_requests_total{code=~"5.."}[5m]))
          / sum by (namespace, endpoint) (rate(davit_requests_total[5m])) > 0.05
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "Over 5% of requests to {{ $labels.namespace }}/{{ $labels.endpoint }} fail; davit_request_errors_total has the reasons."
      - alert: DavitRequestsWaiting
        expr: sum by (namespace, model) (davit_requests_waiting) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Requests for {{ $labels.model }} have been waiting for ten minutes; it needs more replicas, or cannot start."
      - alert: DavitReplicasEjected
        expr: max by (namespace, endpoint) (davit_replicas_ejected) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "A replica of {{ $labels.namespace }}/{{ $labels.endpoint }} is ready but keeps failing requests."
      - alert: DavitGatewaysCutOff
        expr: davit_gateways_heard < davit_gateways
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: A gateway does not hear all the others, so it routes worse and has only its part of each limit; its log says why.
      - alert: DavitUsageNotStored
        expr: davit_usage_unstored_seconds > 120 or increase(davit_usage_dropped_total[10m]) > 0
        labels: {severity: warning}
        annotations:
          summary: A gateway cannot store usage, and loses what waits in its memory if it stops; its log says why.
      - alert: DavitHasNoLeader
        expr: absent(davit_operator_leader == 1)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No operator leads, so nothing is deployed or scaled.
      - alert: DavitCacheFailing
        expr: count by (cache) (davit_cache_state{state="DownloadError"}) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The cache {{ $labels.cache }} cannot be fetched to some node."
      - alert: DavitCaptureDropping
        expr: sum by (namespace, endpoint) (increase(davit_capture_dropped_total[10m])) > 0
        labels: {severity: warning}
        annotations:
          summary: "Captured records of {{ $labels.namespace }}/{{ $labels.endpoint }} are being lost."
