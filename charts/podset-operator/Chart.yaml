apiVersion: v2
name: podset-operator
description: Keeps the pods that a PodSet asks for
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.30.0-0"
annotations:
  artifacthub.io/license: Apache-2.0
  artifacthub.io/operator: "true"
