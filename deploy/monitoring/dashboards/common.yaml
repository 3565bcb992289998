# Rows of Grafana panels; `make generate` makes a dashboard of them for each chart. Queries are keyed by their legend.
- row: <Kind> resources
  panels:
    - title: Resources
      queries:
        all: count(<prefix>_ready{namespace=~"$namespace"})
        ready: sum(<prefix>_ready{namespace=~"$namespace"})
        stalled: sum(<prefix>_stalled{namespace=~"$namespace"})
    - title: Replicas
      queries:
        desired: sum(<prefix>_desired_replicas{namespace=~"$namespace"})
        ready: sum(<prefix>_ready_replicas{namespace=~"$namespace"})
    - title: Most replicas missing
      queries:
        "{{namespace}}/{{name}}": >-
          topk(10, max by (namespace, name)
          (<prefix>_desired_replicas{namespace=~"$namespace"} - <prefix>_ready_replicas{namespace=~"$namespace"}))
- row: Operator
  panels:
    - title: Reconciles
      unit: ops
      queries:
        "{{controller}} {{result}}": >-
          sum by (controller, result) (rate(controller_runtime_reconcile_total{controller=~"<prefix>.*"}[$__rate_interval]))
    - title: Reconcile time, 99th percentile
      unit: s
      queries:
        "{{controller}}": >-
          histogram_quantile(0.99, sum by (controller, le)
          (rate(controller_runtime_reconcile_time_seconds_bucket{controller=~"<prefix>.*"}[$__rate_interval])))
    - title: Work
      queries:
        waiting: sum(workqueue_depth{controller=~"<prefix>.*"})
        under way: sum(controller_runtime_active_workers{controller=~"<prefix>.*"})
    - title: Requests to the API server
      unit: reqps
      queries:
        "{{method}} {{code}}": >-
          sum by (method, code) (rate(rest_client_requests_total[$__rate_interval])
          and on (job, instance) controller_runtime_max_concurrent_reconciles{controller="<prefix>"})
    - title: Memory
      unit: bytes
      queries:
        "{{instance}}": >-
          process_resident_memory_bytes
          and on (job, instance) controller_runtime_max_concurrent_reconciles{controller="<prefix>"}
    - title: CPU
      unit: percentunit
      queries:
        "{{instance}}": >-
          rate(process_cpu_seconds_total[$__rate_interval])
          and on (job, instance) controller_runtime_max_concurrent_reconciles{controller="<prefix>"}
