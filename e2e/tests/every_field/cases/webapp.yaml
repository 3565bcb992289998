# A WebApp's own fields, and those of its Deployment.
places: [{stage: app}]
fields:
  image: {good: ["shop:2", "registry.example.com:5000/shop"], refused: [a b]}
  replicas: {good: [3], same: [1], admitted: [10000]}
  size: {refused: [3]}
  suspended: {good: [true]}
  adopt: {inert: There is nothing to adopt. The tests of adoption have such objects.}
  labels:
    good: [{team: blue}, {app.kubernetes.io/instance: other}]
    bad: [{my team: blue}, {team: a b}]
    refused: [{app.kubernetes.io/managed-by: me}]
  deploymentLabels: {good: [{team: blue}], bad: [{team: a b}]}
  deploymentAnnotations:
    good: [{example.com/note: a b}]
    bad: [{a b: c}]
    except:
      ReplicaSet/*.example.com/note: Kubernetes copies annotations to the ReplicaSet, and never removes them there.
  selector:
    good: [{matchLabels: {tier: web}}]
    bad: [{}, {matchLabels: {a b: c}}, {matchExpressions: [{key: tier, operator: Exists}]}]
    fixed: As in a Deployment.
  strategy:
    good: [{type: Recreate}, {rollingUpdate: {maxSurge: 0}}, {rollingUpdate: {maxUnavailable: 50%}}]
    same: [{type: RollingUpdate}]
    bad:
      - {rollingUpdate: {maxSurge: 0, maxUnavailable: 0}}
      - {rollingUpdate: {maxSurge: half}}
      - {type: Recreate, rollingUpdate: {maxSurge: 1}}
  minReadySeconds: {good: [1], same: [0]}
  progressDeadlineSeconds: {with: {minReadySeconds: 1}, good: [120], bad: [1]}
  revisionHistoryLimit: {good: [2], same: [10]}
---
places: [{stage: app}]
fields:
  autoscaling: {good: [{maxReplicas: 3}]}
  autoscaling.name: {with: &scaled {replicas: 2, autoscaling: {maxReplicas: 3}}, good: [other], bad: [a..b]}
  autoscaling.labels: {with: *scaled, good: [{team: blue}], bad: [{team: a b}]}
  autoscaling.annotations: {with: *scaled, good: [{note: a b}], bad: [{a b: c}]}
  autoscaling.minReplicas: {with: *scaled, good: [2], same: [1], refused: [4]}
  autoscaling.maxReplicas: {with: *scaled, good: [5]}
  autoscaling.targetCPUUtilizationPercentage: {with: *scaled, good: [50, 200], same: [80]}
  autoscaling.metrics:
    with: *scaled
    good:
      - [{type: Resource, resource: {name: memory, target: {type: AverageValue, averageValue: 1Gi}}}]
      - [{type: Pods, pods: {metric: {name: load}, target: {type: AverageValue, averageValue: 0.5}}}]
    bad: [[{type: Resource}]]
  autoscaling.behavior:
    with: *scaled
    good: [{scaleDown: {stabilizationWindowSeconds: 60}}, {scaleUp: {tolerance: 0.05, selectPolicy: Min}}]
    bad: [{scaleUp: {selectPolicy: Fastest}}]
  disruptionBudget: {good: [{}]}
---
places: [{stage: app, under: disruptionBudget, with: {}}]
fields:
  name: {good: [other], boundary: [a..b]}
  labels: {good: [{team: blue}], bad: [{team: a b}]}
  annotations: {good: [{note: a b}], bad: [{a b: c}]}
  minAvailable: {good: [0, 1, 50%, 100%, 10000], refused: [-1, 10001, half, 101%]}
  maxUnavailable: {good: [0, 2, 50%], same: [1], refused: [-1, "1"]}
  unhealthyPodEvictionPolicy: {same: [AlwaysAllow]}
