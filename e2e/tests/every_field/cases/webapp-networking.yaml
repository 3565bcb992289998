# A WebApp's Services, its Ingress and its route.
places: [{stage: app}]
fields:
  extraServices: {good: [[{name: a}, {name: b, port: 81}]], bad: [[{name: shop}]]}
  ingress: {good: [{host: shop.example.com}, {defaultBackend: {}}]}
---
places:
  - {stage: app, under: service}
  - {stage: app, under: "extraServices[]", with: {name: more}, repeats: true}
fields:
  enabled: {good: [false], same: [true]}
  name: {good: [other], refused: [1st]}
  labels: {good: [{team: blue}], bad: [{team: a b}]}
  annotations: {good: [{note: a b}], bad: [{a b: c}]}
  type: {same: [ClusterIP]}
  port: {good: [8080], same: [80]}
  portName: {good: [web, ""], same: [http]}
  appProtocol: {good: [https], bad: [a b]}
  nodePort:
    with: {type: NodePort}
    good: [$NODE_PORT]
    except: {Service/*.asAskedFor.*: A Service keeps the node port that it has.}
  ports:
    good: [[{port: 443, targetPort: http}], [{name: a, port: 80}, {name: b, port: 81, targetPort: 80}]]
    bad: [[{port: 80}, {port: 81}], [{port: 80, targetPort: admin}], [{name: a, port: 80}, {name: b, port: 80}]]
    says: [port]
  selector: {good: [{app: shop}], bad: [{app: other}]}
  clusterIP: {good: [None, $CLUSTER_IP], bad: [192.0.2.1, none], fixed: As in a Service.}
  clusterIPs: {boundary: [[$CLUSTER_IP]], bad: [[nowhere]], fixed: As in a Service.}
  ipFamilies: {same: [[IPv4]], bad: [[IPv6], [ipv4]]}
  ipFamilyPolicy:
    same: [SingleStack]
    bad: [RequireDualStack]
    except: {Service/*.ipFamilyPolicy: A Service keeps its address families until others are named.}
  externalIPs: {good: [[192.0.2.1]], bad: [[shop.example.com]]}
  externalTrafficPolicy: {with: {type: NodePort}, same: [Cluster]}
  internalTrafficPolicy: {same: [Cluster]}
  trafficDistribution: {good: [PreferClose], bad: [Closest]}
  sessionAffinity: {same: [None]}
  sessionAffinityConfig:
    with: {sessionAffinity: ClientIP}
    good: [{clientIP: {timeoutSeconds: 60}}]
    bad: [{clientIP: {timeoutSeconds: 0}}]
  publishNotReadyAddresses: {}
  loadBalancerClass: {with: &balanced {type: LoadBalancer}, good: [example.com/a], bad: [a b], fixed: As in a Service.}
  loadBalancerIP: {with: *balanced, good: [192.0.2.1]}
  loadBalancerSourceRanges: {with: *balanced, good: [[192.0.2.0/24]], bad: [[192.0.2.1]]}
  allocateLoadBalancerNodePorts:
    with: *balanced
    good: [false]
    same: [true]
    except: {Service/*.nodePort: A Service keeps the node ports that it has.}
  healthCheckNodePort:
    with: {type: LoadBalancer, externalTrafficPolicy: Local}
    good: [$NODE_PORT]
    fixed: As in a Service.
---
places: [{stage: app, under: ingress, with: {host: shop.example.com}}]
fields:
  name: {good: [other], bad: [a..b]}
  labels: {good: [{team: blue}], bad: [{team: a b}]}
  annotations: {good: [{note: a b}], bad: [{a b: c}]}
  host: {good: ["*.example.com"], bad: [192.0.2.1], refused: [Shop.example.com, "https://shop.example.com"]}
  extraHosts: {good: [[www.example.com]], boundary: [[shop.example.com]]}
  path: {good: [/shop], same: [/], bad: [/a/../b], refused: [shop]}
  pathType: {same: [Prefix]}
  className: {good: [public], bad: [missing, Not_A_Name]}
  tlsSecretName: {good: [certificate], bad: [Not_A_Name]}
  tls: {good: [[{hosts: [shop.example.com], secretName: a}], [{}]], bad: [[{hosts: [a b]}]]}
  assumeServed: {inert: The played controller serves every Ingress.}
  defaultBackend: {good: [{}]}
  rules[].host: {with: {host: null, rules: [{http: {paths: [{}]}}]}, good: [shop.example.com]}
---
places:
  - {stage: ingress, under: "ingress.paths[]", with: {}}
  - {stage: ingressWithRules, under: "ingress.rules[].http.paths[]", repeats: true}
fields:
  path: {good: [/shop], same: [/], bad: [//shop], refused: [shop]}
  pathType: {with: {path: /}, same: [Prefix]}
---
places:
  - {stage: ingress, under: "ingress.paths[].backend.service", with: {}}
  - {stage: ingressWithRules, under: "ingress.rules[].http.paths[].backend.service", with: {}, repeats: true}
  - {stage: ingress, under: ingress.defaultBackend.service, with: {}, repeats: true}
fields:
  name: {good: [more], same: [shop], bad: [kubernetes]}
  port: {good: [{number: 80}], same: [{name: http}], bad: [{number: 81}, {name: http, number: 80}]}
---
places: [{stage: routedApp}]
fields:
  route: {good: [null]}
---
places: [{stage: routedApp, under: route}]
fields:
  name: {good: [other], bad: [a..b]}
  labels: {good: [{team: blue}], bad: [{team: a b}]}
  annotations: {good: [{note: a b}], bad: [{a b: c}]}
  hostnames: {good: [["*.example.com", www.example.com]], refused: [["shop.example.com:80"]]}
  path: {good: [/shop], same: [/], refused: [shop]}
  https: {}
  rules:
    good:
      - [{matches: [{path: {type: Exact, value: /a}}]}, {backendRefs: [{port: 80, weight: 5}]}]
      - [{filters: [{type: RequestRedirect, requestRedirect: {scheme: https}}]}]
    bad: [[{backendRefs: [{name: kubernetes}]}], [{match: []}], [{backendRefs: shop}], [{backendRefs: [shop]}]]
  parentRefs[].name: {good: [private], bad: [missing, a/b]}
  parentRefs[].namespace: {good: [$NAMESPACE], bad: [missing, a b]}
  parentRefs[].sectionName: {good: [https]}
  parentRefs[].port: {good: [443]}
  parentRefs[].group: {good: [example.com], same: [gateway.networking.k8s.io]}
  parentRefs[].kind: {good: [ListenerSet], same: [Gateway]}
