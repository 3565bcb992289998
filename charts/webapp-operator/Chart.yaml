apiVersion: v2
name: webapp-operator
description: Turns a WebApp into a Deployment, a Service and what a web service needs beside them
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.30.0-0"
annotations:
  artifacthub.io/license: Apache-2.0
  artifacthub.io/operator: "true"
