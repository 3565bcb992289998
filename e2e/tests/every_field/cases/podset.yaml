places: [{stage: set}]
fields:
  replicas: {good: [1, 5], admitted: [10000]}
  size: {refused: [3]}
  minReadySeconds: {good: [3600], same: [0]}
  podReplacementPolicy: {inert: &rollout It only decides how pods are replaced. PodSet's own tests watch that.}
  podsToDelete: {same: [[no-such-pod]], refused: [[pod/a], [""]], inert: Names that are not of its pods are ignored.}
  updateStrategy.type: {inert: *rollout}
  updateStrategy.maxUnavailable: {good: [1, 10000, 100%], refused: [0, 0%, -1, 101%, "1"], inert: *rollout}
  updateStrategy.maxSurge: {good: [0, 10000, 100%], refused: [-1, 10001, half], inert: *rollout}
  template.metadata.labels:
    good: [{team: blue}, {app: other, version: ""}]
    bad: [{team: a b}]
    refused: [{app.example.com/podset: other}]
  template.metadata.annotations: {good: [{note: "a, b=c"}], bad: [{a b: c}]}
  template.spec:
    good:
      - {containers: [{name: main, image: worker, resources: {requests: {cpu: 0.5}}}]}
      - {containers: [{name: main, image: worker}], priorityClassName: high, restartPolicy: Never}
    bad:
      - {containers: [{name: Main, image: worker}]}
      - {containers: [{name: main, image: worker}], serviceAccountName: missing}
      - {containers: [{name: main, image: worker, resources: {requests: {cpu: true}}}]}
      - {containers: [{name: main, image: worker, volumeMounts: [{name: missing, mountPath: /a}]}]}
    says: [quantities]
    refused: [{containers: []}, {containers: [{name: main}]}]
