fn main() -> std::process::ExitCode {
    podberth::run()
}
