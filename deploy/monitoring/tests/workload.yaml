- name: no pod is ready
  interval: 1m
  input_series:
    - {series: '<prefix>_ready_replicas{namespace="shop", name="bad"}', values: "0x10"}
    - {series: '<prefix>_desired_replicas{namespace="shop", name="bad"}', values: "2x10"}
    - {series: '<prefix>_ready_replicas{namespace="shop", name="off"}', values: "0x10"}
    - {series: '<prefix>_desired_replicas{namespace="shop", name="off"}', values: "0x10"}
  promql_expr_test:
    - {eval_time: 2m, expr: 'ALERTS{alertname="<Kind>Unavailable", alertstate="firing"}', exp_samples: []}
    - eval_time: 6m
      expr: count without (alertname, alertstate) (ALERTS{alertname="<Kind>Unavailable", alertstate="firing"})
      exp_samples: [{labels: '{namespace="shop", name="bad", severity="critical"}', value: 1}]
