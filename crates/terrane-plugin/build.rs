//! Generates Rust types for the messages in `proto/`.

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed=proto");
    let files = protox::compile(["provider.proto", "cache.proto"], ["proto"])?;
    // `Bytes` fields point into the buffer that was received or read, so decoding copies no payload.
    prost_build::Config::new().bytes(["."]).btree_map(["."]).compile_fds(files)?;
    Ok(())
}
