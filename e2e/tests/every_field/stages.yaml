# The surroundings in which fields are changed. stage.rs describes the keys.

shared:
  - {apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: high}, value: 1000}
  - {apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: polite}, value: 0, preemptionPolicy: Never}
  - {apiVersion: node.k8s.io/v1, kind: RuntimeClass, metadata: {name: sandbox}, handler: sandbox}
  - {apiVersion: networking.k8s.io/v1, kind: IngressClass, metadata: {name: public}, spec: {controller: example.com/a}}
  - {apiVersion: storage.k8s.io/v1, kind: StorageClass, metadata: {name: fast}, provisioner: example.com/none}

stages:
  app: &app
    kind: WebApp
    name: shop
    spec: {image: "shop:1"}
    getsReady: true

  appWithAccount:
    <<: *app
    before:
      - {apiVersion: v1, kind: ServiceAccount, metadata: {name: own}}
      - {apiVersion: v1, kind: ConfigMap, metadata: {name: settings}, data: {a: b}}

  ingress:
    <<: *app
    spec: {image: "shop:1", extraServices: [{name: more}], ingress: {host: shop.example.com}}

  ingressWithRules:
    <<: *app
    spec: {image: "shop:1", extraServices: [{name: more}], ingress: {rules: [{http: {paths: [{}]}}]}}

  routedApp:
    <<: *app
    spec: {image: "shop:1", route: {parentRefs: [{name: public}], hostnames: [shop.example.com]}}
    before:
      - {apiVersion: gateway.networking.k8s.io/v1, kind: Gateway, metadata: {name: public}}
      - {apiVersion: gateway.networking.k8s.io/v1, kind: Gateway, metadata: {name: private}}

  # A second revision waits at its canary's step.
  trial:
    kind: WebApp
    name: shop
    first: {image: "shop:1", release: {preDeploy: null, checks: null, watchFor: 0s}}
    spec: {image: "shop:2", replicas: 2, port: $SERVER_PORT, release: {canary: {steps: [{weight: 30, pause: Manual}]}}}

  set:
    kind: PodSet
    name: workers
    spec: {replicas: 2}
    getsReady: true

  # The first volume is being prepared.
  newDatabase:
    kind: ChronosDB
    name: orders
    spec: {version: 3.5.30, replicas: 1}

  # The probe has not started.
  externalDatabase:
    kind: ChronosDB
    name: orders
    spec: {version: 3.5.30, external: {endpoints: ["http://etcd.legacy.svc:2379"]}, backup: {schedule: "0 3 29 2 *"}}
    except: &noMembers
      ChronosDB/*.status.conditions.Ready.*: &waited It depends on how long the database has waited for its pods.
      ChronosDB/*.status.conditions.Reconciling.*: *waited
      ChronosDB/*.status.conditions.Stalled.*: *waited
      ChronosDB/*.status.conditions.Available.*: *waited
      ChronosDB/*.status.conditions.Archiving.*: *waited
      ChronosDB/*.status.phase: *waited
      ChronosDB/*.status.members*: *waited

  # The first restore runs.
  restoredDatabase:
    kind: ChronosDB
    name: orders
    spec: {version: 3.5.30, replicas: 1, restoreFrom: {path: shop/orders}}
    before:
      - &claim
        apiVersion: v1
        kind: PersistentVolumeClaim
        metadata: {name: own}
        spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}
      - &defaultClaim {<<: *claim, metadata: {name: orders-backups}}

  # The database has data, and a backup of it runs.
  backedUpDatabase:
    kind: ChronosDB
    name: orders
    spec: &orders {version: 3.5.30, replicas: 1, storage: {size: 1Gi}}
    first: {paused: true}
    database: {}
    before:
      - {apiVersion: v1, kind: ServiceAccount, metadata: {name: own}}
      - *claim
      - apiVersion: v1
        kind: Secret
        metadata: {name: key}
        stringData: {identity: AGE-SECRET-KEY-1GFPYYSJZGFPYYSJZGFPYYSJZGFPYYSJZGFPYYSJZGFPYYSJZGFPQ4EGAEX}
    renewed:
      - apiVersion: db.novacraft.com/v1alpha1
        kind: ChronosDBBackup
        metadata: {name: manual}
        spec: {database: orders}
    except: *noMembers

  backup:
    kind: ChronosDBBackup
    name: manual
    spec: {database: orders}
    immutable: true
    database: {spec: *orders}
    before: [*claim]
    except: *noMembers

  restore: &restore
    kind: ChronosDBRestore
    name: undo
    spec: {database: orders, source: {revision: 100}}
    immutable: true
    database: {spec: *orders}
    before: [*claim, *defaultClaim]
    except:
      <<: *noMembers
      "*.ledger.failedRestores*": A restore that has failed is remembered, so that it does not run again by accident.

  restoreFromPath:
    <<: *restore
    spec: {database: orders, source: {path: shop/orders}}

  # etcd is known to have the user. `applied` is the digest of its permissions.
  user:
    kind: ChronosDBUser
    name: app
    spec: &user {database: orders, permissions: [{prefix: /a/, access: Read}]}
    database:
      spec: {<<: *orders, auth: {enabled: true}}
      record: {format: 2, settings: {auth: true}, authSince: "2026-01-01T00:00:00Z"}
    after:
      - apiVersion: v1
        kind: Secret
        metadata:
          name: orders-users
          labels:
            app.kubernetes.io/name: chronosdb
            app.kubernetes.io/instance: orders
            app.kubernetes.io/managed-by: chronosdb-operator
            db.novacraft.com/database: orders
        stringData:
          users.json: >-
            {"clusterId": "1c97dd5f9f94858", "users": {"$NAMESPACE/app":
            {"uid": "$UID", "databaseUid": "", "username": "app", "applied": "4a657a6cd43d5e4e"}}}
    except: *noMembers

  runningDatabase:
    kind: ChronosDB
    name: orders
    spec:
      version: 3.5.30
      replicas: 1
      storage: {size: 1Gi}
      resources: {requests: {cpu: 10m}}
      auth: {enabled: true}
      tls: {rotationGrace: 1s}
    except:
      "*/chronosdb-operator* Secret/sh.helm.* */relay*": They belong to the test.
      "*.status.leader *.status.members[*].role *.status.members[*].node": Elections and the scheduler decide them.
      "*.status.sizeBytes *.status.usage": Every write adds to them.
    history:
      "*.instance": A restart makes a new pod, and a new credential has a new name.

  runningUser:
    kind: ChronosDBUser
    name: app
    spec: *user
