# The rules that companies commonly set, for trying the operators under them. To make the namespace `mine` strict:
#
#   kubectl apply --namespace mine -f deploy/strict-namespace.yaml
#   kubectl label namespace mine pod-security.kubernetes.io/enforce=restricted strict.novacraft.com/first-id=1000710000
#
# The policies are cluster-wide objects, and act only in namespaces with the second label. It gives the first of the
# namespace's 10,000 user and group IDs. No LimitRange fills in what a container leaves out.
apiVersion: v1
kind: ResourceQuota
metadata:
  name: strict
spec:
  hard:
    requests.cpu: "4"
    requests.memory: 8Gi
    requests.ephemeral-storage: 20Gi
    requests.storage: 100Gi
    limits.cpu: "32"
    limits.memory: 32Gi
    limits.ephemeral-storage: 100Gi
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: strict-team-label
spec:
  matchConstraints:
    resourceRules:
      - operations: [CREATE, UPDATE]
        apiGroups: [""]
        apiVersions: ["*"]
        resources: [pods, services, secrets, configmaps, persistentvolumeclaims, serviceaccounts]
      - operations: [CREATE, UPDATE]
        apiGroups: [apps]
        apiVersions: ["*"]
        resources: [deployments, replicasets, statefulsets, daemonsets]
      - operations: [CREATE, UPDATE]
        apiGroups:
          - batch
          - policy
          - autoscaling
          - networking.k8s.io
          - gateway.networking.k8s.io
          - rbac.authorization.k8s.io
          - monitoring.coreos.com
          - web.novacraft.com
          - app.example.com
          - db.novacraft.com
        apiVersions: ["*"]
        resources: ["*"]
        scope: Namespaced
  matchConditions:
    - name: not-made-by-kubernetes
      expression: >-
        !(request.resource.resource + '/' + request.name in ['configmaps/kube-root-ca.crt', 'serviceaccounts/default'])
    - name: not-being-deleted
      expression: "!has(object.metadata.deletionTimestamp)"
  validations:
    - expression: object.metadata.?labels.?team.orValue('') != ''
      message: the label team is required
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: strict-pods
spec:
  matchConstraints:
    resourceRules:
      - operations: [CREATE, UPDATE]
        apiGroups: [""]
        apiVersions: [v1]
        resources: [pods]
  matchConditions:
    - name: not-being-deleted
      expression: "!has(object.metadata.deletionTimestamp)"
  variables:
    - name: containers
      expression: object.spec.containers + object.spec.?initContainers.orValue([])
    - name: first
      expression: int(namespaceObject.metadata.labels['strict.novacraft.com/first-id'])
    - name: ids
      expression: >-
        variables.containers.map(c, c.?securityContext.?runAsUser.orValue(object.spec.?securityContext.?runAsUser.orValue(0))) +
        variables.containers.map(c, c.?securityContext.?runAsGroup.orValue(object.spec.?securityContext.?runAsGroup.orValue(0))) +
        [object.spec.?securityContext.?fsGroup.orValue(0)] + object.spec.?securityContext.?supplementalGroups.orValue([])
  validations:
    - expression: variables.ids.all(id, id >= variables.first && id < variables.first + 10000)
      messageExpression: >-
        'runAsUser, runAsGroup and fsGroup must be from ' + string(variables.first) + ' to ' + string(variables.first + 9999)
    - expression: variables.containers.all(c, c.image.startsWith('registry.example.com/'))
      message: images must come from registry.example.com
    - expression: variables.containers.all(c, c.image.matches(':[^/]+$') && !c.image.endsWith(':latest'))
      message: images must have a digest, or a tag other than latest
    - expression: variables.containers.all(c, c.?securityContext.?readOnlyRootFilesystem.orValue(false))
      message: containers must have a read-only root file system
    # A quota demands only CPU and memory of each container.
    - expression: variables.containers.all(c, 'ephemeral-storage' in dyn(c).?resources.?limits.orValue({}))
      message: containers must have a limit on ephemeral-storage
    - expression: object.spec.serviceAccountName != 'default' || !object.spec.?automountServiceAccountToken.orValue(true)
      message: pods without a service account of their own must set automountServiceAccountToken to false
    - expression: variables.containers.all(c, c.?ports.orValue([]).all(port, has(port.name)))
      message: ports must have names
    - expression: object.spec.containers.all(c, !has(c.ports) || has(c.readinessProbe))
      message: containers with a port must have a readiness probe
    - expression: >-
        variables.containers.all(c, c.?env.orValue([]).all(it, !it.?valueFrom.?secretKeyRef.hasValue()) &&
        c.?envFrom.orValue([]).all(it, !has(it.secretRef)))
      message: Secrets must be mounted as files, and not passed in variables
    - expression: request.operation != 'CREATE' || has(object.metadata.ownerReferences)
      message: pods must belong to a controller
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: strict-services
spec:
  matchConstraints:
    resourceRules:
      - operations: [CREATE, UPDATE]
        apiGroups: [""]
        apiVersions: [v1]
        resources: [services]
  validations:
    - expression: object.spec.type == 'ClusterIP' && !has(object.spec.externalIPs)
      message: Services must be of the type ClusterIP, without external addresses
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: strict-budgets
spec:
  matchConstraints:
    resourceRules:
      - operations: [CREATE, UPDATE]
        apiGroups: [policy]
        apiVersions: [v1]
        resources: [poddisruptionbudgets]
  validations:
    - expression: "!has(object.spec.maxUnavailable) || !(string(object.spec.maxUnavailable) in ['0', '0%'])"
      message: maxUnavailable must be above 0, so that nodes can be drained
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: strict-roles
spec:
  matchConstraints:
    resourceRules:
      - operations: [CREATE, UPDATE]
        apiGroups: [rbac.authorization.k8s.io]
        apiVersions: [v1]
        resources: [roles]
  validations:
    - expression: >-
        object.?rules.orValue([]).all(rule, (rule.verbs + rule.?resources.orValue([]) + rule.?apiGroups.orValue([]))
        .all(word, !(word in ['*', 'bind', 'escalate', 'impersonate'])))
      message: roles may have no wildcard, and may not bind, escalate or impersonate
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: strict-team-label
spec:
  policyName: strict-team-label
  validationActions: [Deny]
  matchResources:
    namespaceSelector:
      matchExpressions: [{key: strict.novacraft.com/first-id, operator: Exists}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: strict-pods
spec:
  policyName: strict-pods
  validationActions: [Deny]
  matchResources:
    namespaceSelector:
      matchExpressions: [{key: strict.novacraft.com/first-id, operator: Exists}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: strict-services
spec:
  policyName: strict-services
  validationActions: [Deny]
  matchResources:
    namespaceSelector:
      matchExpressions: [{key: strict.novacraft.com/first-id, operator: Exists}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: strict-budgets
spec:
  policyName: strict-budgets
  validationActions: [Deny]
  matchResources:
    namespaceSelector:
      matchExpressions: [{key: strict.novacraft.com/first-id, operator: Exists}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: strict-roles
spec:
  policyName: strict-roles
  validationActions: [Deny]
  matchResources:
    namespaceSelector:
      matchExpressions: [{key: strict.novacraft.com/first-id, operator: Exists}]
