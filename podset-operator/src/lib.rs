//! Keeps the pods that a PodSet asks for.
