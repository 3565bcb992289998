# What the operator may do. `why` goes into docs/permissions.md; `when` names a value that switches a rule on.
- why: Watch its own kind
  apiGroups: [app.example.com]
  resources: [podsets]
  verbs: [get, list, watch]
- why: Report status
  apiGroups: [app.example.com]
  resources: [podsets/status]
  verbs: [patch]
- why: Set owner references that block the owner's deletion; it adds no finalizer
  apiGroups: [app.example.com]
  resources: [podsets/finalizers]
  verbs: [update]
- why: Record Events
  apiGroups: [events.k8s.io]
  resources: [events]
  verbs: [create]
- why: Create, adopt, release and delete a set's pods
  apiGroups: [""]
  resources: [pods]
  verbs: [get, list, watch, create, patch, delete]
- why: See whether a namespace assigns its own user IDs
  apiGroups: [""]
  resources: [namespaces]
  verbs: [get]
