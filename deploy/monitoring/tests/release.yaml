- name: a trial raises only its own alerts
  interval: 1m
  input_series:
    - {series: 'webapp_release_phase{namespace="shop", name="bad", phase="RolledBack"}', values: "1x150"}
    - {series: 'webapp_stalled{namespace="shop", name="bad"}', values: "1x150"}
    - {series: 'webapp_release_phase{namespace="shop", name="slow", phase="Watching"}', values: "1x150"}
    - {series: 'webapp_ready{namespace="shop", name="slow"}', values: "0x150"}
  promql_expr_test:
    - eval_time: 60m
      expr: count without (alertname, alertstate) (ALERTS{alertname="WebAppReleaseFailed", alertstate="firing"})
      exp_samples: [{labels: '{namespace="shop", name="bad", phase="RolledBack", severity="warning"}', value: 1}]
    - {eval_time: 60m, expr: 'ALERTS{alertname=~"WebAppStalled|WebAppNotReady"}', exp_samples: []}
- name: a pause is forgotten
  interval: 4m
  input_series:
    - {series: 'webapp_release_phase{namespace="shop", name="idle", phase="Paused"}', values: "1x400"}
  promql_expr_test:
    - {eval_time: 23h, expr: 'ALERTS{alertname="WebAppReleasePaused", alertstate="firing"}', exp_samples: []}
    - eval_time: 25h
      expr: count without (alertname, alertstate) (ALERTS{alertname="WebAppReleasePaused", alertstate="firing"})
      exp_samples: [{labels: '{namespace="shop", name="idle", severity="warning"}', value: 1}]
