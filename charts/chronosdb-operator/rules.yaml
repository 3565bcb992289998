# What the operator may do. `why` goes into docs/permissions.md; `when` names a value that switches a rule on.
- why: Watch its own kinds
  apiGroups: [db.novacraft.com]
  resources: [chronosdbs, chronosdbbackups, chronosdbrestores, chronosdbusers]
  verbs: [get, list, watch]
- why: Report status
  apiGroups: [db.novacraft.com]
  resources: [chronosdbs/status, chronosdbbackups/status, chronosdbrestores/status, chronosdbusers/status]
  verbs: [patch]
- why: Set owner references that block the owner's deletion; it adds no finalizer
  apiGroups: [db.novacraft.com]
  resources: [chronosdbs/finalizers, chronosdbbackups/finalizers, chronosdbrestores/finalizers, chronosdbusers/finalizers]
  verbs: [update]
- why: Record Events
  apiGroups: [events.k8s.io]
  resources: [events]
  verbs: [create]
- why: Start scheduled backups, and remove expired ones
  apiGroups: [db.novacraft.com]
  resources: [chronosdbbackups]
  verbs: [create, patch, delete]
- why: Carry out spec.restoreFrom
  apiGroups: [db.novacraft.com]
  resources: [chronosdbrestores]
  verbs: [create, patch, delete]
- why: Run the members and the archiver
  apiGroups: [apps]
  resources: [statefulsets, deployments]
  verbs: [get, list, watch, create, patch, delete]
- why: Restart and upgrade members one at a time
  apiGroups: [""]
  resources: [pods]
  verbs: [list, watch, patch, delete]
- why: Create a pod in a dry run, to learn why it is rejected
  apiGroups: [""]
  resources: [pods]
  verbs: [create]
- why: See whether a namespace assigns its own user IDs
  apiGroups: [""]
  resources: [namespaces]
  verbs: [get]
- why: Create, grow and replace volumes
  apiGroups: [""]
  resources: [persistentvolumeclaims]
  verbs: [get, list, watch, create, patch, delete]
- why: Create the client and peer Services
  apiGroups: [""]
  resources: [services]
  verbs: [get, list, watch, create, patch, delete]
- why: Issue certificates and users' credentials, and read a CA that the user brings
  apiGroups: [""]
  resources: [secrets]
  verbs: [get, list, watch, create, patch, delete]
- why: Store each database's persistent state (its record)
  apiGroups: [""]
  resources: [configmaps]
  verbs: [get, list, watch, create, patch, delete]
- why: Seed, back up, verify and prune
  apiGroups: [batch]
  resources: [jobs]
  verbs: [get, list, watch, create, patch, delete]
- why: Protect the quorum when nodes are drained
  apiGroups: [policy]
  resources: [poddisruptionbudgets]
  verbs: [get, list, watch, create, patch, delete]
- why: Create the optional NetworkPolicy of each database
  apiGroups: [networking.k8s.io]
  resources: [networkpolicies]
  verbs: [get, list, watch, create, patch, delete]
