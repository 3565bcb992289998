- row: Releases
  panels:
    - title: Phase of the newest revision
      queries:
        "{{namespace}}/{{name}} {{phase}}": max by (namespace, name, phase) (webapp_release_phase{namespace=~"$namespace"})
    - title: Its share of the requests
      unit: percent
      queries:
        "{{namespace}}/{{name}}": max by (namespace, name) (webapp_release_weight{namespace=~"$namespace"})
