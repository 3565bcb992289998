//! Reconcile plumbing, metrics and health endpoints for Kubernetes operators.
