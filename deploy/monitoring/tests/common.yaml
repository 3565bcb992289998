# Cases for `promtool test rules`. In each, the resource named bad must fire, and no other.
- name: the operator vanishes
  interval: 1m
  input_series:
    - {series: 'controller_runtime_max_concurrent_reconciles{controller="<prefix>"}', values: "32x20"}
  promql_expr_test:
    - {eval_time: 20m, expr: 'ALERTS{alertname="<Kind>OperatorDown", alertstate="firing"}', exp_samples: []}
    - eval_time: 40m
      expr: count without (alertname, alertstate) (ALERTS{alertname="<Kind>OperatorDown", alertstate="firing"})
      exp_samples: [{labels: '{controller="<prefix>", severity="critical"}', value: 1}]
- name: no replica leads
  interval: 1m
  input_series:
    - {series: 'leader_election_master_status{name="<operator>", pod="a"}', values: "1x10 0x10"}
    - {series: 'leader_election_master_status{name="<operator>", pod="b"}', values: "0x20"}
  promql_expr_test:
    - {eval_time: 10m, expr: 'ALERTS{alertname="<Kind>OperatorHasNoLeader", alertstate="firing"}', exp_samples: []}
    - eval_time: 20m
      expr: count without (alertname, alertstate) (ALERTS{alertname="<Kind>OperatorHasNoLeader", alertstate="firing"})
      exp_samples: [{labels: '{name="<operator>", severity="critical"}', value: 1}]
- name: most reconciles fail
  interval: 1m
  input_series:
    - {series: 'controller_runtime_reconcile_total{namespace="ops", controller="<prefix>"}', values: "0+10x90"}
    - {series: 'controller_runtime_reconcile_errors_total{namespace="ops", controller="<prefix>"}', values: "0+1x40 40+9x50"}
  promql_expr_test:
    - {eval_time: 40m, expr: 'ALERTS{alertname="<Kind>ReconcilesFailing", alertstate="firing"}', exp_samples: []}
    - eval_time: 85m
      expr: count without (alertname, alertstate) (ALERTS{alertname="<Kind>ReconcilesFailing", alertstate="firing"})
      exp_samples: [{labels: '{namespace="ops", controller="<prefix>", severity="warning"}', value: 1}]
- name: a resource stays stalled through a change of leader
  interval: 1m
  input_series:
    - {series: '<prefix>_stalled{namespace="shop", name="bad", pod="a"}', values: "1x5 stale"}
    - {series: '<prefix>_stalled{namespace="shop", name="bad", pod="b"}', values: "_x6 1x10"}
    - {series: '<prefix>_stalled{namespace="shop", name="good"}', values: "0x15"}
  promql_expr_test:
    - {eval_time: 5m, expr: 'ALERTS{alertname="<Kind>Stalled", alertstate="firing"}', exp_samples: []}
    - eval_time: 11m
      expr: count without (alertname, alertstate) (ALERTS{alertname="<Kind>Stalled", alertstate="firing"})
      exp_samples: [{labels: '{namespace="shop", name="bad", severity="warning"}', value: 1}]
- name: a resource never gets ready
  interval: 1m
  input_series:
    - {series: '<prefix>_ready{namespace="shop", name="bad"}', values: "0x40"}
    - {series: '<prefix>_ready{namespace="shop", name="good"}', values: "1x40"}
    - {series: '<prefix>_ready{namespace="shop", name="stalled"}', values: "0x40"}
    - {series: '<prefix>_stalled{namespace="shop", name="stalled"}', values: "1x40"}
  promql_expr_test:
    - {eval_time: 20m, expr: 'ALERTS{alertname="<Kind>NotReady", alertstate="firing"}', exp_samples: []}
    - eval_time: 35m
      expr: count without (alertname, alertstate) (ALERTS{alertname="<Kind>NotReady", alertstate="firing"})
      exp_samples: [{labels: '{namespace="shop", name="bad", severity="warning"}', value: 1}]
