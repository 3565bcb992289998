# What the operator may do. `why` goes into docs/permissions.md; `when` names a value that switches a rule on.
- why: Watch its own kind
  apiGroups: [web.novacraft.com]
  resources: [webapps]
  verbs: [get, list, watch]
- why: Report status
  apiGroups: [web.novacraft.com]
  resources: [webapps/status]
  verbs: [patch]
- why: Set owner references that block the owner's deletion; it adds no finalizer
  apiGroups: [web.novacraft.com]
  resources: [webapps/finalizers]
  verbs: [update]
- why: Keep the replica count when autoscaling is switched on
  apiGroups: [web.novacraft.com]
  resources: [webapps/scale]
  verbs: [patch]
- why: Record Events
  apiGroups: [events.k8s.io]
  resources: [events]
  verbs: [create]
- why: Run the app
  apiGroups: [apps]
  resources: [deployments]
  verbs: [get, list, watch, create, patch, delete]
- why: Report why a pod is rejected
  apiGroups: [apps]
  resources: [replicasets]
  verbs: [list]
- why: Give the app an address
  apiGroups: [""]
  resources: [services]
  verbs: [get, list, watch, create, patch, delete]
- why: Report the cause of a stuck rollout
  apiGroups: [""]
  resources: [pods]
  verbs: [list, watch]
- why: Read why a pod's volume cannot be mounted and which probe restarts it, which only the kubelet's Events say
  apiGroups: [""]
  resources: [events]
  verbs: [list]
- why: The optional ingress
  apiGroups: [networking.k8s.io]
  resources: [ingresses]
  verbs: [get, list, watch, create, patch, delete]
- why: Report an ingress class that does not exist
  apiGroups: [networking.k8s.io]
  resources: [ingressclasses]
  verbs: [get]
- why: Report a Gateway that does not exist
  apiGroups: [gateway.networking.k8s.io]
  resources: [gateways]
  verbs: [get]
- why: The optional route
  apiGroups: [gateway.networking.k8s.io]
  resources: [httproutes]
  verbs: [get, list, watch, create, patch, delete]
- why: The optional autoscaler
  apiGroups: [autoscaling]
  resources: [horizontalpodautoscalers]
  verbs: [get, list, watch, create, patch, delete]
- why: The optional disruption budget
  apiGroups: [policy]
  resources: [poddisruptionbudgets]
  verbs: [get, list, watch, create, patch, delete]
- why: Remember the revisions of an app with a release, and their trials
  apiGroups: [apps]
  resources: [controllerrevisions]
  verbs: [list, watch, create, patch, delete]
- why: The optional preDeploy Job
  apiGroups: [batch]
  resources: [jobs]
  verbs: [get, list, watch, create, patch, delete]
- why: Detect changes to the ConfigMaps and Secrets that an app references
  apiGroups: [""]
  resources: [configmaps, secrets]
  verbs: [list, watch]
  when: restartOnConfigChange
