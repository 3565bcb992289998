# Backups and restores, in a ChronosDB and as resources.
places: [{stage: backedUpDatabase, under: backup}]
fields:
  schedule: {good: ["@yearly", "0 3 29 2 *"], bad: ["0 25 * * *", "0 0 30 2 *"], refused: [daily]}
  timeZone: {with: {schedule: "0 3 29 2 *"}, good: [Europe/Berlin], bad: [Berlin]}
  retention.count: {good: [7, 2147483647], inert: &retention No backup completes here.}
  retention.maxAge: {good: [1s, 999999d999999d], refused: [1w], inert: *retention}
  continuous.enabled: {}
  continuous.baseAfterRevisions:
    with: &archived {continuous: {enabled: true}}
    good: [9223372036854775807]
    inert: &archiver It counts once the archiver reports.
  continuous.baseAfterSize: {with: *archived, good: [0.1Mi, 999999Ti], refused: [1Ki], inert: *archiver}
  encryption.secret:
    good: [key]
    bad: [missing]
    refused: [AGE-SECRET-KEY-1]
    except:
      "*.keySecrets* *record*.format *.EncryptionKeyMissing.*": A database remembers its keys for its earlier backups.
      "*/manual-*.store.* */manual-*.volumeMounts* */manual-*.volumes*": Its Jobs still get those keys to decrypt with.
  timeout: {good: [3h, 999999d999999d], refused: [0s]}
  resources:
    good: [{requests: {cpu: 0.5}}, {limits: {cpu: 2, memory: 1Gi}}]
    bad: [{requests: {cpu: 2}, limits: {cpu: 0.5}}, {limits: {gpu: 1}}]
    refused: [{limits: {memory: 512MB}}, {requests: {memory: 1Gi}, limits: {memory: 512Mi}}]
  serviceAccountName: {good: [own], bad: [missing, Not_A_Name]}
  env:
    good:
      - [{name: HTTPS_PROXY, value: "http://proxy.example.com:3128"}]
      - [{name: CPUS, valueFrom: {resourceFieldRef: {resource: limits.cpu, divisor: 0.001}}}]
    bad: [[{name: A=B}]]
    refused: [[{name: ETCD_NAME}]]
  podAnnotations: {good: [{note: a b}], bad: [{a b: c}]}
---
places: [{stage: backup}]
fields:
  database: {bad: [other], refused: [shop/orders]}
  timeout: {good: [3h, 999999d999999d], bad: [1s], refused: [0s]}
---
places: [{stage: restore}]
fields:
  database: {bad: [other], refused: [shop/orders]}
  backupFirst: {inert: It counts once the data is built.}
  timeout: {good: [3h, 999999d999999d], bad: [1s], refused: [0s]}
---
places:
  - {stage: restore, under: source}
  - {stage: restoredDatabase, under: restoreFrom, with: {path: null, revision: 100}}
fields:
  backupName: {bad: [missing, a/b]}
  revision: {with: &stored {destination: {s3: {bucket: old, podIdentity: true}}, path: shop/orders}, good: [5]}
  time:
    with: {<<: *stored, revision: null}
    good: ["2020-01-31T14:05:00Z", "2020-01-31 15:05:00.5+01:00"]
    bad: ["2020-02-30T14:05:00Z"]
    refused: ["2020-01-31T14:05:00"]
  path: {with: *stored, good: [snapshot.db, /shop/other/], boundary: [/], refused: [../orders]}
  encryption.secret: {with: *stored, good: [key], refused: [AGE-SECRET-KEY-1]}
  timeout:
    with: *stored
    good: [3h, 999999d999999d]
    refused: [0s]
    except: {"*.spec.timeout *.activeDeadlineSeconds": A restore that runs keeps its timeout.}
  setAside: {refused: [1-k3x9qa, latest]}
  survivor: {refused: [true]}
  upload: {refused: [snapshot.db]}
  external: {bad: [true]}
---
# The sources that go with no other.
places: [{stage: restore}]
fields:
  source:
    good:
      - {survivor: true}
      - {upload: "sha256:0000000000000000000000000000000000000000000000000000000000000000"}
    bad: [{setAside: 1-k3x9qa}]
---
places: [{stage: newDatabase}]
fields:
  restoreFrom:
    good: [{destination: {s3: {bucket: old, podIdentity: true}}, path: shop/orders}]
    bad: [{upload: "sha256:0000000000000000000000000000000000000000000000000000000000000000"}]
    refused: [{survivor: true}, {setAside: 1-k3x9qa}]
    says: [set-aside, kubectl chronosdb import]
