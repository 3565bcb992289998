//! Test harness and end-to-end suites for the operators.
