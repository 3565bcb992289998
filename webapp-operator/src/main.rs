fn main() -> std::process::ExitCode {
    operator_core::main("webapp-operator", webapp_operator::crds, webapp_operator::setup)
}
