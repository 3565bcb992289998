places: [{stage: user}]
fields:
  database: {bad: [other], refused: [shop/orders]}
  databaseNamespace: {same: [$NAMESPACE], bad: [other], refused: [Shop]}
  permissions: {good: [[{prefix: /a/, access: Read}, {prefix: /a/, access: ReadWrite}]]}
  permissions[].prefix: {good: [/b/, ""], running: {good: [/b/]}}
  permissions[].access: {running: {good: [ReadWrite]}}
  login:
    same: [Certificate]
    running: {good: [Password]}
    except: &awaited
      Secret/app-credentials.* ChronosDBUser/*.status.secret ChronosDBUser/*.status.username *.certificateExpiry: >-
        The old credential stays until etcd has the new one, and no etcd runs here.
  rotatedAt: {good: [now], running: {good: [now]}, except: *awaited}
  secret.name: {good: [other], bad: [orders-ca, orders-client-tls], refused: [Not_A_Name], running: {good: [other]}}
  secret.keys:
    good: [{ca.crt: etcd-ca.crt}, {tls.crt: tls.key, tls.key: tls.crt}]
    refused: [{ca.crt: tls.crt}, {other: a}, {ca.crt: a/b}]
  secret.labels: {good: [{team: blue}], bad: [{a..b/c: d}], refused: [{db.novacraft.com/user: other}]}
  secret.annotations: {good: [{note: a b}], bad: [{a b: c}]}
