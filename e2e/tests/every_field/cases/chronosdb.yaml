# A ChronosDB, but for its backups.
places: [{stage: newDatabase}]
fields:
  replicas: {good: [2, 3, 9], refused: [0, 10], running: {good: [3]}}
  version:
    good: [3.5.16, v3.4.23, 1.2.3]
    bad: [stable, 2.3.8, 3.99.0]
    refused: ["3.5", 3.5.16 --x]
    running: {bad: [stable]}
  imageRepository: {good: ["registry.example.com:5000/etcd"], refused: ["example.com/etcd:v3"]}
  imagePullSecrets: {good: [[{name: registry}]], boundary: [[{}]]}
  paused:
    bad: [true]
  hibernated: {running: {good: [true, false]}, inert: A new database gets its first volume all the same.}
  restartedAt:
    good: ["2030-01-31T14:05:00Z"]
    running: {good: [now]}
    inert: It restarts members, and none runs yet.
    except: {"*.settings.restartedAt": "Removing it restarts nothing, so the last value is kept."}
  labels:
    good: [{team: blue, example.com/empty: ""}]
    bad: [{a..b/c: d}]
    refused: [{my team: blue}, {team: a b}, {db.novacraft.com/component: a}]
  podLabels:
    good: [{team: blue}]
    same: [{db.novacraft.com/component: a}]
    bad: [{a..b/c: d}]
    refused: [{a b: c}]
    except: {"*.settings.podLabels.db.novacraft.com/component": The record notes a label that the pods never get.}
  podAnnotations: {good: [{note: a b}], bad: [{a b: c}]}
  resources:
    good: [{requests: {cpu: 0.5}}, {limits: {cpu: 2, memory: 1Gi, ephemeral-storage: 1Gi}}, {}]
    bad:
      - {requests: {cpu: 2}, limits: {cpu: 0.5}}
      - {limits: {memory: 32Mi}}
      - {limits: {ephemeral-storage: 1GB}}
      - {requests: {cpu: -1}}
      - {limits: {cpu: true}}
      - {limits: {gpu: 1}}
    refused: [{limits: {memory: 512MB}}, {limits: {memory: 512m}}, {limits: {cpu: 2 cores}}]
    running: {bad: [{requests: {cpu: 2}, limits: {cpu: 0.5}}], good: [{requests: {cpu: 0.02}}]}
  podSecurityContext:
    good: [{runAsUser: 1000}, {fsGroup: 2000}]
    bad: [{seccompProfile: {type: Localhost}}, {fsGroup: -1}]
    refused: [{runAsUser: 0}, {runAsNonRoot: false}]
    except:
      "*.userHasChanged *.fsGroupChangePolicy": The volumes may hold files that an earlier user ID wrote.
  storage.size: {good: [500M, 1.5Gi, 999999Ti], same: [8Gi], refused: [499M, 8GB, "8"]}
  storage.storageClassName: {good: [fast], bad: [Not_A_Name]}
  storage.whenDeleted: {same: [Retain]}
  storage.discard: {boundary: [[1-k3x9qa]], refused: [[latest]], inert: Nothing is set aside.}
  upgrade.backupFirst: {inert: &upgrade It counts during an upgrade.}
  upgrade.memberTimeout: {good: [1s, 999999d999999d], refused: [0s, "5"], inert: *upgrade}
  healing.replaceAfter: {good: [Never, 1m], bad: [59s], refused: [never], inert: It counts once a member has failed.}
  engine.quota: {good: [16Mi, 1.5Gi], bad: [100Gi, 999999Ti], refused: [0Gi]}
  engine.compactAfter: {good: [Never, 1s, 106751d], same: [60m], refused: [999999d]}
  engine.extraFlags:
    good: [[--max-request-bytes=10485760, --log-level=$(HOME)]]
    refused: [[--data-dir=/tmp], [-name=a]]
    running: {bad: [[--no-such-flag]], good: [[--max-request-bytes=10485760]]}
    says: [no-such-flag]
  tls.caSecret: {bad: [missing, Not_A_Name, a/b]}
  tls.caSignsClients: {refused: [true]}
  tls.extraNames:
    good: [["*.example.com", 192.0.2.1, "2001:DB8::1"]]
    boundary: [[a..b], [":::"], ["-"]]
    refused: [["https://a.example.com"]]
  tls.certificateLifetime: {good: [10m, 400d], bad: [1m], refused: [59s]}
  tls.rotationGrace: {good: [1s, 999999d999999d], refused: [0s], inert: It counts during a rotation.}
  tls.rotatedAt:
    good: [now]
    except:
      Secret/* *.RotatingCA.* *.status.conditions.Re*.message: A rotation that has begun goes on.
  auth.enabled: {}
  auth.tenants:
    good: [[{namespace: a, prefix: /a/}, {namespace: a, prefix: /b/}]]
    inert: It counts for that namespace's users. The tests of users have some.
  service.type: {same: [ClusterIP]}
  service.annotations: {good: [{note: a b}], bad: [{a b: c}]}
  service.plaintext: {bad: [true]}
---
places: [{stage: newDatabase}]
fields:
  tls.certificateLifetime:
    good: [999999d999999d]
    except:
      Secret/* *.RotatingCA.* *.status.conditions.Re*.message: A CA that ends too soon is rotated, in stages.
---
places:
  - stage: newDatabase
    under: auth.tenants[]
    with: {namespace: team-a, prefix: /a/}
    inert: It counts for that namespace's users. The tests of users have some.
fields:
  namespace: {good: [team-b], refused: ["team-*"]}
  prefix: {good: [/b/], refused: [""]}
---
places:
  - stage: newDatabase
    under: maintenanceWindow
    with: {schedule: "0 2 1 1 *", duration: 1m}
    inert: It only holds back the restart of healthy members.
fields:
  schedule: {good: ["@daily", "0 2 * * SAT"], bad: ["0 25 * * *", "0 0 30 2 *"], refused: [saturday]}
  duration: {good: [3h, 999999d999999d], refused: [0s]}
  timeZone: {good: [Europe/Berlin], bad: [Berlin]}
---
places: [{stage: externalDatabase, under: external}]
fields:
  endpoints:
    good: [["http://a:2379", "http://[2001:db8::1]:65535/"]]
    refused: [[etcd.legacy.svc], ["http://a:65536"], ["https://a:2379"]]
  tlsSecret: {with: {endpoints: ["https://a:2379"], tlsSecret: ca}, good: [other], refused: [Not_A_Name]}
  credentialsSecret: {good: [root], refused: [Not_A_Name]}
  takeOver: {inert: It counts once the etcd answers. The tests of external databases have one that does.}
---
# Where pods may be scheduled.
places: [{stage: newDatabase}, {stage: backedUpDatabase, under: backup}]
fields:
  nodeSelector: {good: [{pool: db}], bad: [{a b: c}]}
  tolerations: {good: [[{key: spot, operator: Exists}]], bad: [[{key: spot, operator: Exists, value: a}]]}
  affinity:
    good:
      - nodeAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            nodeSelectorTerms: [{matchExpressions: [{key: pool, operator: Exists}]}]
    bad: [{nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: []}}}]
  topologySpreadConstraints:
    good: [[{topologyKey: zone, maxSkew: 1, whenUnsatisfiable: DoNotSchedule}]]
    bad: [[{topologyKey: zone, maxSkew: 0, whenUnsatisfiable: DoNotSchedule}]]
  priorityClassName: {good: [high], bad: [missing]}
