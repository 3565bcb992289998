fn main() -> std::process::ExitCode {
    chronosdb_operator::main()
}
