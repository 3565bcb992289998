# A WebApp's trials.
places: [{stage: app}]
fields:
  # With `{}`, a new app is on trial for a minute.
  release: {good: [{watchFor: 0s}], admitted: [{}]}
---
places: [{stage: trial, under: release}]
fields:
  canary.steps[].weight: {good: [80]}
  canary.steps[].pause: {good: [1h, 99999d99999d], admitted: [null], refused: [manual, "5"]}
  watchFor: {good: [1h, 0s], refused: [5 min], inert: It counts after the rollout. The tests of releases wait for it.}
  rollback: {inert: It counts once a revision fails. The tests of releases make one fail.}
---
places: [{stage: trial, under: release.preDeploy, with: {command: [./migrate]}}]
fields:
  command: {good: [[./migrate, up]]}
  args: {good: [[--all]]}
  timeout:
    good: [1h, 99999d]
    same: [10m]
    refused: ["10"]
    except: {Job/*.activeDeadlineSeconds: A Job that runs is left alone. The timeout counts from the next one on.}
---
places:
  - stage: trial
    under: release.checks[]
    with: {httpGet: {}, interval: 1s}
    except: {"*.release.trial *.web.novacraft.com/trial-number": A corrected check begins another trial.}
fields:
  name: {good: [health]}
  interval: {good: [0s, 99999d], refused: [1ms], inert: &timing It only decides when a verdict falls.}
  failureLimit: {good: [5], inert: *timing}
  unknownTimeout: {good: [1h, 99999d], inert: *timing}
  httpGet.path: {same: ["/health?deep=1"], bad: [/missing], refused: [health], says: ["404"]}
  httpGet.port: {same: [http, $SERVER_PORT], bad: [admin]}
  httpGet.scheme: {same: [HTTP], bad: [HTTPS], says: [httpGet]}
  httpGet.httpHeaders:
    same: [[{name: Host, value: shop.example.com}]]
    bad: [[{name: X-Missing, value: a}], [{name: a b, value: c}]]
    says: ["404", header]
---
places:
  - stage: trial
    under: release.checks[]
    with: {prometheus: {query: up, min: 0, max: 5}, interval: 1s}
    except: {"*.release.trial *.web.novacraft.com/trial-number": A corrected check begins another trial.}
fields:
  prometheus.query: {same: ["up{pod=~'$(pods)'}"], bad: [$(nothing)], inert: The played Prometheus always answers 1.}
  prometheus.min: {same: [0.5, "1", -1e3], bad: [2, 6, true], refused: [low]}
  prometheus.max: {same: [1, "1.5"], bad: [0.5, -1], refused: [1%]}
