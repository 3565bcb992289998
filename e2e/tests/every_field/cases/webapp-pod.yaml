# The fields of a WebApp that go into its pods.
places: [{stage: app}]
fields:
  port: {good: [8080], same: [80]}
  portName: {good: [grpc, "", a23456789012345], same: [http], refused: ["8080", a234567890123456]}
  protocol: {same: [TCP]}
  hostPort: {good: [8080]}
  hostIP: {with: {hostPort: 8080}, good: [192.0.2.1], boundary: [localhost]}
  containerName: {good: [server], same: [webapp], refused: [Server]}
  command: {good: [[./serve, ""]]}
  args: {good: [[--port, "80"]]}
  workingDir: {good: [/srv]}
  env:
    good:
      - [{name: A, value: b}, {name: EMPTY, value: ""}]
      - [{name: CPUS, valueFrom: {resourceFieldRef: {resource: limits.cpu, divisor: 0.001}}}]
    bad:
      - [{name: A=B, value: c}]
      - [{name: TWICE, value: a}, {name: TWICE, value: b}]
      - [{name: A, value: b, valueFrom: {fieldRef: {fieldPath: metadata.name}}}]
  envFrom: {good: [[{configMapRef: {name: settings, optional: true}, prefix: A_}]], bad: [[{prefix: A_}]]}
  resources:
    good: [{requests: {cpu: 0.5}}, {limits: {cpu: 2, memory: 1Gi, example.com/gpu: 1}}, {}]
    bad:
      - {requests: {cpu: 2}, limits: {cpu: 0.5}}
      - {limits: {memory: 512MB}}
      - {requests: {memory: 512m}}
      - {requests: {cpu: -1}}
      - {requests: {cpu: true}}
      - {limits: {gpu: 1}}
  podResources: {good: [{limits: {cpu: 0.5, memory: 1Gi}}], bad: [{requests: {cpu: 2}, limits: {cpu: 1}}]}
  readinessProbe:
    good: [{httpGet: {path: /ready, port: http}}, {exec: {command: ["true"]}}, {}]
    bad: [{httpGet: {port: admin}}, {periodSeconds: 5}]
  livenessProbe: {good: [{tcpSocket: {port: 80}}], bad: [{tcpSocket: {port: 80}, successThreshold: 2}]}
  startupProbe: {good: [{grpc: {port: 80}, failureThreshold: 60}], bad: [{tcpSocket: {port: 0}}]}
  lifecycle:
    good: [{preStop: {}}, {preStop: {exec: {command: [drain]}}}, {postStart: {sleep: {seconds: 1}}}]
    bad: [{preStop: {sleep: {seconds: 31}}}]
  terminationGracePeriodSeconds: {good: [4, 60], same: [30]}
  terminationMessagePath: {good: [/tmp/why]}
  terminationMessagePolicy: {same: [FallbackToLogsOnError]}
  volumes:
    good: [[{name: scratch, emptyDir: {sizeLimit: 1Gi}}], [{name: scratch}]]
    bad: [[{name: Scratch}], [{name: twice}, {name: twice}]]
  volumeMounts:
    with: {volumes: [{name: scratch, emptyDir: {}}]}
    good: [[{name: scratch, mountPath: /a}, {name: scratch, mountPath: /b, subPath: b}]]
    bad: [[{name: other, mountPath: /a}], [{name: scratch, mountPath: /a}, {name: scratch, mountPath: /a}]]
  volumeDevices:
    with: {volumes: [{name: disk, persistentVolumeClaim: {claimName: disk}}]}
    good: [[{name: disk, devicePath: /dev/a}]]
    bad: [[{name: other, devicePath: /dev/a}]]
  resizePolicy:
    good: [[{resourceName: memory, restartPolicy: RestartContainer}]]
    bad: [[{resourceName: disk, restartPolicy: NotRequired}]]
  initContainers:
    good: [[{name: init, image: init, resources: {limits: {cpu: 0.5}}}], [{name: a, image: a, restartPolicy: Always}]]
    bad: [[{name: webapp, image: init}], [{name: init}]]
  extraContainers: {good: [[{name: proxy, image: proxy}]], bad: [[{name: webapp, image: proxy}], [{name: a}]]}
  stdin: {}
  stdinOnce: {}
  tty: {}
  imagePullPolicy: {same: [IfNotPresent]}
  imagePullSecrets: {good: [[{name: registry}]], boundary: [[{}]]}
  restricted: {}
  securityContext:
    good: [{readOnlyRootFilesystem: true, capabilities: {add: [NET_BIND_SERVICE]}}]
    bad: [{runAsUser: -1}]
  podSecurityContext: {good: [{runAsUser: 1000, fsGroup: 1000}], bad: [{seccompProfile: {type: Localhost}}]}
  automountServiceAccountToken: {good: [false]}
  enableServiceLinks: {good: [false]}
  nodeSelector: {good: [{pool: web}], bad: [{a b: c}]}
  tolerations: {good: [[{key: spot, operator: Exists}]], bad: [[{key: spot, operator: Exists, value: a}]]}
  affinity:
    good:
      - podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution: [{topologyKey: zone, labelSelector: {matchLabels: {a: b}}}]
    bad: [{nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: []}}}]
  topologySpreadConstraints:
    good: [[], [{topologyKey: zone, maxSkew: 1, whenUnsatisfiable: DoNotSchedule}]]
    bad: [[{topologyKey: zone, maxSkew: 0, whenUnsatisfiable: DoNotSchedule}]]
  priorityClassName: {good: [high], bad: [missing]}
  priority: {with: {priorityClassName: high}, good: [1000], bad: [5]}
  preemptionPolicy: {with: {priorityClassName: polite}, bad: [PreemptLowerPriority]}
  runtimeClassName: {good: [sandbox], bad: [missing]}
  schedulerName: {good: [other]}
  schedulingGates: {good: [[{name: example.com/wait}]], bad: [[{name: a b}]]}
  nodeName: {good: [one], bad: [a b]}
  podLabels: {good: [{team: blue}], same: [{app: shop}], bad: [{team: a b}], refused: [{app: other}]}
  podAnnotations: {good: [{note: a b}], bad: [{a b: c}]}
  dnsPolicy: {same: [ClusterFirst], bad: [None]}
  dnsConfig: {good: [{options: [{name: ndots, value: "2"}]}], bad: [{nameservers: [dns.example.com]}]}
  hostAliases: {good: [[{ip: 192.0.2.1, hostnames: [old]}]], bad: [[{ip: old}]]}
  hostname: {good: [shop], bad: [a.b]}
  hostnameOverride: {good: [shop.example.com], inert: The API server drops it while its feature gate is off.}
  subdomain: {good: [shops], bad: [a.b]}
  setHostnameAsFQDN: {}
  hostNetwork: {}
  hostPID: {}
  hostIPC: {}
  hostUsers: {good: [false]}
  shareProcessNamespace: {}
  readinessGates: {good: [[{conditionType: example.com/warm}]], bad: [[{conditionType: a b}]]}
  resourceClaims: {good: [[{name: gpu, resourceClaimName: gpu}]], bad: [[{name: gpu}]]}
  os: {good: [{name: linux}], bad: [{name: plan9}]}
---
places: [{stage: appWithAccount}]
fields:
  serviceAccountName: {good: [own], bad: [missing, Not_A_Name]}
  restartOnConfigChange: {with: {envFrom: [{configMapRef: {name: settings}}]}}
---
places: [{stage: app}]
fields:
  extraPorts:
    good: [[{port: 9090}], [{name: dns, port: 53}, {name: dns-udp, port: 53, protocol: UDP}]]
    bad: [[{name: http, port: 9090}], [{name: again, port: 80}]]
    says: [port]
  extraPorts[].nodePort:
    with: {service: {type: NodePort}, extraPorts: [{name: metrics, port: 9090}]}
    good: [$NODE_PORT]
    except: {Service/*.asAskedFor.*: A Service keeps the node port that it has.}
---
places: [{stage: app, under: "extraPorts[]", with: {name: metrics, port: 9090}}]
fields:
  name: {good: [admin, ""], bad: [http]}
  port: {good: [9091], bad: [80]}
  protocol: {same: [TCP]}
  hostPort: {good: [9090]}
  hostIP: {with: {hostPort: 9090}, good: [192.0.2.1]}
  expose: {good: [false], same: [true]}
  servicePort: {good: [90], same: [9090], bad: [80]}
  appProtocol: {good: [kubernetes.io/h2c], bad: [a b]}
