fn main() -> std::process::ExitCode {
    webapp_operator::main()
}
