//! Turns a WebApp into a Deployment and a Service.
