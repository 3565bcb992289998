apiVersion: v2
name: chronosdb-operator
description: Runs ChronosDB, a replicated database whose engine is etcd, with verified backups
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.30.0-0"
annotations:
  artifacthub.io/license: Apache-2.0
  artifacthub.io/operator: "true"
