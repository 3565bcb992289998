fn main() -> std::process::ExitCode {
    operator_core::main(podset_operator::NAME, podset_operator::crds, podset_operator::setup)
}
