//! Generates Rust types for the messages in `proto/`.

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed=proto");
    let files = protox::compile(["function.proto"], ["proto"])?;
    // Maps must be sorted: Crossplane 1 compares the bytes of requirements that it does not know, and would call until
    // it gave up if their order varied.
    prost_build::Config::new().bytes(["."]).btree_map(["."]).compile_fds(files)?;
    Ok(())
}
