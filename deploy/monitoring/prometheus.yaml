# Scrape jobs for a Prometheus that runs without the Prometheus Operator. It needs to list and watch pods.
scrape_configs:
  - job_name: novacraft-operators
    # Keeps a resource's namespace on its series, where Prometheus would put the operator's.
    honor_labels: true
    kubernetes_sd_configs: [{role: pod}]
    relabel_configs:
      - action: keep
        source_labels:
          - __meta_kubernetes_pod_label_app_kubernetes_io_name
          - __meta_kubernetes_pod_annotation_prometheus_io_scrape
          - __meta_kubernetes_pod_container_port_name
        regex: (webapp|podset|chronosdb)-operator;true;metrics
      - {source_labels: [__meta_kubernetes_pod_label_app_kubernetes_io_name], target_label: job}
      - {source_labels: [__meta_kubernetes_namespace], target_label: namespace}
      - {source_labels: [__meta_kubernetes_pod_name], target_label: pod}
  - job_name: chronosdb
    kubernetes_sd_configs: [{role: pod}]
    relabel_configs:
      - action: keep
        source_labels: [__meta_kubernetes_pod_label_db_novacraft_com_component, __meta_kubernetes_pod_container_port_name]
        regex: member;metrics
      - {source_labels: [__meta_kubernetes_pod_label_db_novacraft_com_database], target_label: database}
      - {source_labels: [__meta_kubernetes_namespace], target_label: namespace}
      - {source_labels: [__meta_kubernetes_pod_name], target_label: pod}
