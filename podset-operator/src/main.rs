fn main() -> std::process::ExitCode {
    operator_core::main("podset-operator", podset_operator::crds, podset_operator::setup)
}
