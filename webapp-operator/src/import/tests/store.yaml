apiVersion: apps/v1
kind: Deployment
metadata:
  name: store
  namespace: sales
  labels: {app: store, team: blue, app.kubernetes.io/managed-by: Helm}
spec:
  replicas: 3
  revisionHistoryLimit: 2
  selector:
    matchLabels: {app: store}
  template:
    metadata:
      labels: {app: store, team: blue}
    spec:
      enableServiceLinks: false
      containers:
        - name: server
          image: registry.example.com/store:2.1
          ports:
            - {name: metrics, containerPort: 9090}
            - {name: http, containerPort: 8080}
            - {name: gossip, containerPort: 7946, protocol: UDP}
          env:
            - {name: MODE, value: live}
          resources:
            requests: {cpu: 0.5, memory: 128Mi}
---
apiVersion: v1
kind: Service
metadata:
  name: store-web
  labels: {app: store, team: blue}
spec:
  type: ClusterIP
  selector: {app: store}
  ports:
    - {name: metrics, port: 9090, protocol: TCP}
    - {name: http, port: 80, targetPort: 8080}
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: store
  labels: {app: store, team: blue}
spec:
  ingressClassName: nginx
  tls:
    - {hosts: [store.example.com], secretName: store-tls}
  rules:
    - host: store.example.com
      http:
        paths:
          - {path: /, pathType: Prefix, backend: {service: {name: store-web, port: {number: 80}}}}
          - {path: /metrics, pathType: Exact, backend: {service: {name: store-web, port: {name: metrics}}}}
---
apiVersion: autoscaling/v1
kind: HorizontalPodAutoscaler
metadata: {name: store}
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: store}
  minReplicas: 2
  maxReplicas: 8
  targetCPUUtilizationPercentage: 70
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: store}
spec:
  selector:
    matchLabels: {app: store}
  minAvailable: 1
